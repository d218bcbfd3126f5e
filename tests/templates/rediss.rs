use std::{
    fs,
    process::{Command, Stdio},
};

use hookward_tests::{
    free_address,
    programs::Template,
    servers::{Process, until_listening},
};

use crate::handle_each_event_once;

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn the_redis_template_connects_over_tls() {
    let (address, folder) = (free_address(), tempfile::tempdir().unwrap());
    let (host, port) = (address.ip().to_string(), address.port().to_string());
    let identity = rcgen::generate_simple_self_signed([host.clone()]).unwrap();
    let certificate = folder.path().join("certificate.pem");
    fs::write(&certificate, identity.cert.pem()).unwrap();
    fs::write(folder.path().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let mut redis = Command::new("redis-server");
    redis
        .args(["--bind", &host, "--port", "0", "--tls-port", &port, "--tls-auth-clients", "no"])
        .args(["--tls-cert-file", "certificate.pem", "--tls-key-file", "key.pem", "--save", ""]);
    let _redis = Process(redis.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap());
    until_listening(address).await;

    let url = format!("rediss://{address}");
    let variables = [("REDIS_URL", &*url), ("SSL_CERT_FILE", certificate.to_str().unwrap())];
    handle_each_event_once(&mut [Template::start("redis-replicas", &variables).await]).await;
}

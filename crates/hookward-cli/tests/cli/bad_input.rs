use hookward::Provider;

use crate::support::{SECRET, Shell, refusing_port};

#[test]
fn a_wrong_call_gets_one_line_and_creates_nothing() {
    let (shell, (_socket, port)) = (Shell::new(), refusing_port());
    let cases = [
        ("sign missing.json", "cannot read missing.json"),
        ("verify .", "cannot read ."),
        (&format!("send http://127.0.0.1:{port}/ missing.json"), "cannot read missing.json"),
        ("send nonsense", "http://host/path"),
        (&format!("check ftp://127.0.0.1:{port}/"), "http://host/path"),
        ("sign - --url http://127.0.0.1:99999/", "port"),
        ("secret --provider strpie", "discord-events"),
        ("sign -p twilio -", "--url"),
        ("verify -p twilio -", "--url"),
        ("listen -p twilio --port 0", "--url"),
        ("verify - -H nocolon", "name: value"),
        ("verify - -H @missing", "cannot read missing"),
        ("sign - --id a\u{1b}b", "control character"),
        ("verify - --at 1790000000000", "milliseconds"),
        ("verify - --at soon", "whole seconds"),
        ("verify", "<FILE>"),
        ("sign - --secret-file missing", "cannot read the secret file"),
        ("inbox stats", "DATABASE_URL"),
        ("inbox list --state lost", "pending, running, done and dead"),
        ("inbox show", "<NUMBER>"),
        ("inbox migrate --database no/such/folder.db", "unable to open"),
        ("inbox migrate --database :memory:", "durable"),
    ];
    for (line, complaint) in cases {
        assert_eq!(shell.run(line).complains(2, complaint).out, "");
    }
    assert_eq!(shell.files(), [""; 0]);
}

#[test]
fn an_unusable_secret_is_explained_and_never_shown() {
    let shell = Shell::without_secret();
    shell.run("sign -").complains(2, "HOOKWARD_SECRET");
    let utf16: Vec<u8> = SECRET.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (Vec::new(), "is empty"),
        (format!("\"{SECRET}\"").into(), "quotes"),
        (format!("{SECRET}\n{SECRET}").into(), "one line"),
        (utf16, "UTF-8"),
        (SECRET.repeat(2000).into(), "over the limit"),
    ];
    for (content, complaint) in cases {
        shell.write("secret", content);
        assert!(
            !shell
                .run("verify - --secret-file secret")
                .complains(2, complaint)
                .err
                .contains(SECRET)
        );
    }
    for option in ["--secret ", "--secret=", "--secret-file "] {
        assert!(!shell.run(&format!("sign - {option}{SECRET}")).exits(2).err.contains(SECRET));
    }
    shell.write("secret", format!("\u{feff}{SECRET}\r\n"));
    shell.run("sign - --secret-file secret").exits(0);
}

#[test]
fn the_wrong_half_of_a_key_pair_is_named() {
    let shell = Shell::without_secret();
    let keys = shell.run("secret -p discord-events --json").json();
    for (command, key, complaint) in
        [("sign", "public_key", "is a public key"), ("verify", "private_key", "is a private key")]
    {
        shell.write("key", keys[key].as_str().unwrap());
        shell
            .run(&format!("{command} - -p discord-events --secret-file key"))
            .complains(2, complaint);
    }
}

#[test]
fn no_provider_crashes_on_a_bad_secret_or_body() {
    let (shell, (_socket, port)) = (Shell::without_secret(), refusing_port());
    shell.write("body", b"\xff[");
    shell.write("quoted", "'x'");
    let settings = "--webhook-id A1 --topic-arn arn:aws:sns:us-east-1:1:a \
        --audience a --service-account a@example.com";
    for name in Provider::built_in_names() {
        let keys = shell.run(&format!("secret -p {name} --json")).exits(0).json();
        shell.write("key", keys["secret"].as_str().or(keys["private_key"].as_str()).unwrap());
        let send = format!("send http://127.0.0.1:{port}/ body -p {name} {settings} --id é");
        shell.run(&format!("{send} --secret-file quoted")).complains(2, "quotes");
        let run = shell.run(&format!("{send} --secret-file key --at 99999999999"));
        match name {
            "adyen" | "linear" | "mailgun" | "sns" => run.complains(2, "JSON"),
            _ => run.complains(1, "refused"),
        };
    }
}

#[test]
fn a_provider_file_with_a_very_deep_path_is_refused() {
    let (shell, path) = (Shell::new(), "a.".repeat(30_000));
    let scheme = "scheme = { algorithm = 'hmac-sha256', content = '{body}' }";
    let file = format!("name = 'a'\nsignature = 'header:s'\nid = 'body:{path}a'\n{scheme}");
    shell.write("deep.toml", file);
    shell.pipe("{}", "sign - --id 1 --provider-file deep.toml").complains(2, "127 segments");
}

#[test]
fn a_body_has_a_limit() {
    Shell::new().pipe(&" ".repeat((50 << 20) + 1), "verify -").complains(2, "over the limit");
}

#[test]
fn a_refused_connection_or_a_taken_port_is_named() {
    let (shell, (_socket, port)) = (Shell::new(), refusing_port());
    shell.run(&format!("send http://127.0.0.1:{port}/")).complains(1, "refused");
    shell.run(&format!("check http://127.0.0.1:{port}/")).complains(1, "refused");
    shell
        .run(&format!("inbox stats --database postgres://me@127.0.0.1:{port}/db"))
        .complains(1, "refused");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    shell
        .run(&format!("listen --port {}", taken.local_addr().unwrap().port()))
        .complains(2, "cannot listen");
}

#[test]
fn a_database_password_is_never_printed() {
    let (_socket, port) = refusing_port();
    for database in [
        format!("postgres://me:hunter2@127.0.0.1:{port}/db"),
        format!("mysql://me:hunter2@127.0.0.1:{port}/db"),
        "postgres://me:hunter2@127.0.0.1:noport/db".to_owned(),
        "password=hunter2".to_owned(),
    ] {
        let shell = Shell::new().env("DATABASE_URL", &database);
        for line in ["inbox migrate", "inbox stats --help", &format!("inbox stats {database}")] {
            let run = shell.run(line);
            assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
        }
        assert_eq!(shell.files(), [""; 0]);
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    for (line, code) in [("secret", 0), ("completions zsh", 0), ("--help", 0), ("verify -", 1)] {
        let (shell, (reader, writer)) = (Shell::new(), std::io::pipe().unwrap());
        drop(reader);
        let output = shell.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(code), &b""[..]), "{line}");
    }
}

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use hookward::{Provider, Receiver, Secret, Tenant, testing::Sender};

use crate::stack::Stack;

crate::on_every_stack!(
    tenants_have_their_own_secrets_and_ids,
    a_lookup_in_trouble_gets_503,
    a_tenants_bad_secret_is_logged_and_the_others_work
);

async fn tenants_have_their_own_secrets_and_ids(stack: Stack) {
    let [north, south, rotated] = [(); 3].map(|()| Sender::random(Provider::doquill()));
    let secrets =
        Arc::new(Mutex::new(HashMap::from([("north", north.secret()), ("south", south.secret())])));
    let builder = Receiver::builder(Provider::doquill()).secret_lookup({
        let secrets = secrets.clone();
        move |head| {
            let name =
                head.header("X-Tenant").unwrap_or(head.path().trim_start_matches("/tenants/"));
            let tenant =
                secrets.lock().unwrap().get(name).map(|secret| Tenant::new(name, [secret.clone()]));
            async { Ok(tenant) }
        }
    });
    let server = stack.serve(builder, &[]).await;
    let send = async |sender: &Sender, path, id| {
        server.client.status(path, &sender.request("{}").id(id).sign()).await
    };

    assert_eq!(send(&north, "/tenants/north", "A").await, 200);
    assert_eq!(send(&north, "/tenants/north", "A").await, 200);
    assert_eq!(send(&north, "/tenants/south", "A").await, 401);
    assert_eq!(send(&north, "/tenants/west", "A").await, 401);
    assert_eq!(
        server
            .client
            .status("/hook", &south.request("{}").id("A").header("x-tenant", "south").sign())
            .await,
        200
    );

    secrets.lock().unwrap().insert("north", rotated.secret());
    server.receiver.forget_for_tenant("north", "A").await.unwrap();
    assert_eq!(send(&north, "/tenants/north", "B").await, 401);
    assert_eq!(send(&rotated, "/tenants/north", "A").await, 200);
    assert_eq!(send(&south, "/tenants/south", "A").await, 200);
    let started = server.handler.started();
    assert_eq!(
        Vec::from_iter(started.iter().filter_map(|delivery| delivery.tenant())),
        ["north", "south", "north"]
    );
}

async fn a_lookup_in_trouble_gets_503(stack: Stack) {
    let builder = Receiver::builder(Provider::doquill()).secret_lookup(|head| {
        let name = head.path().trim_start_matches("/tenants/").to_owned();
        if name == "panics" {
            std::panic::resume_unwind(Box::new("a bug"));
        }
        async move {
            match &*name {
                "hangs" => std::future::pending().await,
                "unusable" => Ok(Some(Tenant::new(name, [Secret::new("changeme")]))),
                "bare" => Ok(Some(Tenant::new(name, []))),
                _ => Err("password hunter2 was refused".into()),
            }
        }
    });
    let server = stack.serve(builder.store_timeout(Duration::from_millis(100)), &[]).await;
    let sender = Sender::random(Provider::doquill());
    for name in ["down", "hangs", "panics", "unusable", "bare"] {
        let answer =
            server.client.post(&format!("/tenants/{name}"), &sender.request("{}").sign()).await;
        assert_eq!(
            (answer.status, &answer.body[..]),
            (503, &b"webhook not taken now, retry later"[..]),
            "{name}"
        );
    }
    assert_eq!(
        server.client.status("/tenants/down", &sender.request("{}").stale().sign()).await,
        401
    );
}

async fn a_tenants_bad_secret_is_logged_and_the_others_work(stack: Stack) {
    let sender = Sender::random(Provider::davi());
    let good = sender.secret();
    let builder = Receiver::builder(Provider::davi()).secret_lookup(move |head| {
        let name = head.path().trim_start_matches("/tenants/");
        let secrets = match name {
            "north" => vec![good.clone()],
            "blank" => vec![Secret::new(" "), good.clone()],
            _ => vec![good.clone(), Secret::new("'hunter2'")],
        };
        std::future::ready(Ok(Some(Tenant::new(name, secrets))))
    });
    let server = stack.serve(builder, &[]).await;
    server.take_log();
    let signed = sender.request("{}").sign();
    let wrong = signed.clone().tampered();
    for (tenant, signed, status, warning) in [
        ("north", &wrong, 401, "no signature matches"),
        ("blank", &signed, 200, "secret 1 is empty"),
        ("blank", &wrong, 401, "no signature matches"),
        ("quoted", &signed, 200, "secret 2 is wrapped in quotes"),
        // The sender may be using the one in quotes.
        ("quoted", &wrong, 503, "a secret is unusable"),
    ] {
        assert_eq!(server.client.status(&format!("/tenants/{tenant}"), signed).await, status);
        let log = server.take_log();
        let line = log.lines().find(|line| line.contains("WARN") && line.contains(warning));
        // After the message, so that it is there when a filter turns the span off.
        let (_, fields) = line.expect(&log).split_once(warning).unwrap();
        assert!(
            fields.contains(&format!("tenant={tenant:?}")) && !log.contains("hunter2"),
            "{log}"
        );
    }
}

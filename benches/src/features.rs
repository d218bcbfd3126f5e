//! Every other feature, at its usual size and at ten times that.

use std::process::{Command, Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use hookward::{
    Head, Provider, Receiver, ReceiverBuilder, Secret, Tenant, Verifier,
    provider::Settings,
    testing::{Sender, SignedRequest, generate_secret},
};
use hookward_bench::{
    best_of,
    events::Doquill,
    inputs::{SECRET, render_of_size, sender, signed},
    per_call, percentile, release_binaries,
    servers::{Postgres, Redis},
    stacks::{Stack, block_on},
    table,
};
use hookward_redis::RedisStore;
use hookward_sqlx::{PgStore, SqliteStore};

const SIZES: [usize; 2] = [2000, 20_000];

fn row(name: &str, [usual, large]: [f64; 2]) {
    println!("| {name} | {usual:.1} µs | {large:.1} µs |");
}

fn verifying(name: &str, verifier: &Verifier, request: impl Fn(usize) -> SignedRequest) {
    let requests = SIZES.map(request);
    let verify = |signed: &SignedRequest| {
        let head = Head::new("/", signed.query.as_deref(), &signed.headers);
        verifier.verify_head(&head, signed.body.clone()).unwrap();
    };
    row(name, best_of(20, |index| per_call(50, || verify(&requests[index]))));
}

/// Twilio's is a form. The others' have what their provider reads before any padding.
fn provider_body(name: &str, size: usize) -> String {
    if name == "twilio" {
        let field = |_| format!("F{:08x}=%2B15550100+ok", fastrand::u32(..));
        return Vec::from_iter((0..size / 25).map(field)).join("&");
    }
    let event = String::from_utf8(render_of_size(size).to_vec()).unwrap();
    match name {
        "sendgrid" | "hubspot" | "quickbooks" => format!("[{event}]"),
        "meta" => format!(r#"{{"object":"page","entry":[{event}]}}"#),
        "adyen" => format!(r#"{{"notificationItems":[{{"NotificationRequestItem":{event}}}]}}"#),
        "sns" => serde_json::json!({ "Type": "Notification", "Message": event }).to_string(),
        _ => event,
    }
}

/// From a request to its events with their ids. The fetched keys are given, as a warm cache has them.
fn every_provider() {
    for name in Provider::built_in_names() {
        let provider = Provider::from_name(name, &Settings::example()).unwrap();
        let (sender, facts) = (Sender::random(provider.clone()), provider.describe());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap();
        let requests = SIZES.map(|size| sender.request(provider_body(name, size)).id("1").sign());
        let verify = |signed: &SignedRequest| {
            let head = Head::new("/", signed.query.as_deref(), &signed.headers);
            assert_eq!(verifier.verify_events(&head, signed.body.clone()).unwrap().len(), 1);
        };
        let mut fields = facts.id.iter().chain(&facts.timestamp).chain([&facts.signature]);
        let reads_body = facts.batch.is_some() || fields.any(|field| field.body_path().is_some());
        row(
            &format!("Verify {name}{}", if reads_body { ", reading its body" } else { "" }),
            best_of(20, |index| per_call(50, || verify(&requests[index]))),
        );
    }
}

pub fn run() {
    table("Other features", "Feature | 2 KB | 20 KB");
    let json = |size| render_of_size(size);
    every_provider();

    let (private, public) = generate_secret(&Provider::discord_events());
    let labelled = |label, hex: &str| {
        let bytes = Vec::from_iter(
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()),
        );
        Secret::new(format!("{label}_{}", BASE64_STANDARD.encode(bytes)))
    };
    let v1a = Sender::new(Provider::standard(), labelled("whsk", &private)).unwrap();
    let verifier = Verifier::new(Provider::standard(), [labelled("whpk", &public)]).unwrap();
    verifying("Verify `v1a`", &verifier, |size| v1a.request(json(size)).sign());

    block_on(inline_deliveries());
    command_line();
}

async fn inline_deliveries() {
    let (folder, postgres, redis) =
        (tempfile::tempdir().unwrap(), Postgres::start(), Redis::start().await);
    let builder = || Receiver::builder(Provider::doquill());
    let fixed = || builder().secret(Secret::new(SECRET));
    let receivers: [(&str, ReceiverBuilder); 5] = [
        ("the defaults", fixed()),
        (
            "a tenant lookup",
            builder()
                .secret_lookup(|_| async { Ok(Some(Tenant::new("north", [Secret::new(SECRET)]))) }),
        ),
        ("Redis dedupe", fixed().dedupe(RedisStore::connect(redis.url()).await.unwrap(), "bench")),
        (
            "SQLite dedupe",
            fixed().dedupe(SqliteStore::open(folder.path().join("db")).await.unwrap(), "bench"),
        ),
        (
            "Postgres dedupe",
            fixed().dedupe(PgStore::open(postgres.pool().await).await.unwrap(), "bench"),
        ),
    ];
    for (name, builder) in receivers {
        let drive = Stack::DoquillEvent(builder.build().unwrap()).driver::<Doquill>("axum").await;
        let mut times = [Vec::new(), Vec::new()];
        for index in [0, 1].repeat(9) {
            times[index].push(drive(signed(&render_of_size(SIZES[index]), 128)).await);
        }
        row(
            &format!("A whole axum request with {name}"),
            times.map(|mut times| percentile(&mut times, 0.5)),
        );
    }
}

fn command_line() {
    let (binary, folder) =
        (release_binaries(["hookward-cli"])[0].clone(), tempfile::tempdir().unwrap());
    for (name, subcommand, code) in [
        ("`hookward sign`", "sign", 0),
        ("`hookward verify`", "verify", 0),
        ("`hookward verify`, trying every mistake", "verify", 1),
    ] {
        let mut commands = SIZES.map(|size| {
            let signed = sender().request(render_of_size(size)).sign();
            let file = folder.path().join(size.to_string());
            std::fs::write(&file, if code == 0 { signed.body } else { render_of_size(size) })
                .unwrap();
            let mut command = Command::new(&binary);
            command
                .env("HOOKWARD_SECRET", SECRET)
                .arg(subcommand)
                .arg(file)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            if subcommand == "verify" {
                command
                    .args(signed.headers.iter().map(|(name, value)| format!("-H{name}: {value}")));
            }
            command
        });
        row(
            name,
            best_of(5, |index| {
                per_call(10, || assert_eq!(commands[index].status().unwrap().code(), Some(code)))
            }),
        );
    }
}

//! Every other feature, at its usual size and at ten times that.

use std::process::{Command, Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use hookward::{
    Head, Provider, Receiver, ReceiverBuilder, Secret, Tenant, Verifier,
    testing::{Sender, SignedRequest, generate_secret},
};
use hookward_bench::{
    best_of,
    inputs::{SECRET, Shape, body, sender, signed},
    per_call, percentile, release_binaries,
    servers::{Postgres, Redis},
    stacks::{Contender, block_on},
    table,
};
use hookward_redis::RedisStore;
use hookward_sqlx::{PgStore, SqliteStore};

const SIZES: [usize; 2] = [2000, 20_000];

fn row(name: &str, [usual, large]: [f64; 2]) {
    println!("| {name} | {usual:.1} µs | {large:.1} µs |");
}

fn verifying(
    name: &str,
    verifier: &Verifier,
    is_good: bool,
    request: impl Fn(usize) -> SignedRequest,
) {
    let requests = SIZES.map(request);
    let verify = |signed: &SignedRequest| {
        let head = Head::new("/", signed.query.as_deref(), &signed.headers);
        assert_eq!(verifier.verify_head(&head, signed.body.clone()).is_ok(), is_good);
    };
    row(name, best_of(20, |index| per_call(50, || verify(&requests[index]))));
}

pub fn run() {
    table("Other features", "Feature | 2 KB | 20 KB");
    let json = |size| body(Shape::Compact, size);
    let providers = [
        Provider::doquill,
        Provider::davi,
        Provider::standard,
        Provider::svix,
        Provider::openai,
        Provider::polar,
        Provider::stripe,
        Provider::github,
        Provider::shopify,
        Provider::slack,
        Provider::paddle,
        Provider::linear,
        || Provider::twilio("https://example.com/"),
        Provider::discord_interactions,
        Provider::discord_events,
    ];
    for provider in providers.map(|provider| provider()) {
        let (name, sender) = (provider.name().to_owned(), Sender::random(provider.clone()));
        let form = |size: usize| {
            Vec::from_iter(
                (0..size / 25).map(|_| format!("F{:08x}=%2B15550100+ok", fastrand::u32(..))),
            )
            .join("&")
        };
        let request = |size| {
            sender.request(if name == "twilio" { form(size).into() } else { json(size) }).sign()
        };
        verifying(
            &format!("Verify {name}"),
            &Verifier::new(provider, [sender.secret()]).unwrap(),
            true,
            request,
        );
    }

    let (private, public) = generate_secret(&Provider::discord_events());
    let labelled = |label, hex: &str| {
        let bytes = Vec::from_iter(
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()),
        );
        Secret::new(format!("{label}_{}", BASE64_STANDARD.encode(bytes)))
    };
    let v1a = Sender::new(Provider::standard(), labelled("whsk", &private)).unwrap();
    let verifier = Verifier::new(Provider::standard(), [labelled("whpk", &public)]).unwrap();
    verifying("Verify `v1a`", &verifier, true, |size| v1a.request(json(size)).sign());

    let verifier = Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap();
    let decoys = format!("v1,{} ", BASE64_STANDARD.encode([0; 32])).repeat(99);
    verifying("Verify the last of 100 signatures", &verifier, true, |size| {
        sender().request(json(size)).header("webhook-signature", &decoys).sign()
    });
    verifying("Refuse a stale request", &verifier, false, |size| {
        sender().request(json(size)).stale().sign()
    });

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
        let drive = Contender::Hookward(builder.build().unwrap()).driver("axum").await;
        let mut times = [Vec::new(), Vec::new()];
        for index in [0, 1].repeat(9) {
            times[index].push(drive(signed(&body(Shape::Compact, SIZES[index]), 128), false).await);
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
            let signed = sender().request(body(Shape::Compact, size)).sign();
            let file = folder.path().join(size.to_string());
            std::fs::write(&file, if code == 0 { signed.body } else { body(Shape::Compact, size) })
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

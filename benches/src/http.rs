//! The templates as shipped, over loopback.

use std::{
    env, fs,
    net::SocketAddr,
    process::{Command, Stdio},
    sync::Arc,
};

use hookward_bench::{
    inputs::{SECRET, SIZES, Shape, body, sender, signed},
    load::{send, send_good},
    peers::{Kind, Peer},
    percentile, release_binaries, resident_megabytes,
    servers::{Process, free_address, until_listening},
    stacks::{Contender, PATH, block_on},
    table,
};

pub struct Server(pub Process, pub SocketAddr);

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let address = free_address();
        command
            .env("LISTEN_ADDR", address.to_string())
            .env("DOQUILL_WEBHOOK_SECRET", SECRET)
            .env_remove("RUST_LOG");
        let process = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until_listening(address).await;
        Self(process, address)
    }

    /// User and system time of all its threads.
    fn cpu_micros(&self) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.0.id())).unwrap();
        let stats = threads
            .map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e3).sum()
    }
}

pub fn serve_peer(framework: &str, peer: &str) {
    let kind =
        if peer == "standardwebhooks" { Kind::StandardWebhooks } else { Kind::WebhookVerify };
    let contender = Contender::Peer { peer: Arc::new(Peer::new(kind)), prints: true };
    let address = env::var("LISTEN_ADDR").unwrap();
    if framework == "axum" {
        let serve = async {
            axum::serve(tokio::net::TcpListener::bind(address).await?, contender.axum()).await
        };
        tokio::runtime::Runtime::new().unwrap().block_on(serve).unwrap();
    } else {
        let app = move || actix_web::App::new().configure(|app| contender.clone().actix(app));
        block_on(async { actix_web::HttpServer::new(app).bind(address)?.run().await }).unwrap();
    }
}

pub fn run() {
    table(
        "Server CPU per delivery, and latency at 64 connections",
        "Template | Body | Hookward | standardwebhooks | webhook-verify | p50 ms, in that order | p99 ms",
    );
    for framework in ["axum", "actix"] {
        let [template] = release_binaries([&format!("{framework}-receiver")]);
        block_on(async {
            let mut servers = vec![Server::start(&mut Command::new(template)).await];
            for peer in ["standardwebhooks", "webhook-verify"] {
                servers.push(
                    Server::start(Command::new(env::current_exe().unwrap()).args([
                        "serve-peer",
                        framework,
                        peer,
                    ]))
                    .await,
                );
            }
            let filling = signed(&body(Shape::Compact, 400), 120_000);
            for server in &servers {
                send_good(server.1, PATH, 64, &filling).await;
            }
            for ((name, size), count) in SIZES.into_iter().zip([30_000, 4000, 256]) {
                let body = body(Shape::Compact, size);
                let (mut cpu, mut latencies) =
                    ([const { Vec::new() }; 3], [const { Vec::new() }; 3]);
                for _ in 0..9 {
                    let requests = signed(&body, count);
                    for (index, server) in servers.iter().enumerate() {
                        let before = server.cpu_micros();
                        latencies[index]
                            .extend(send_good(server.1, PATH, 64, &requests).await.latencies);
                        cpu[index].push((server.cpu_micros() - before) / count as f64);
                    }
                }
                let [ours, peers @ ..] = cpu.map(|mut rounds| percentile(&mut rounds, 0.5));
                let peers = peers.map(|peer| format!("{:.2}x", peer / ours)).join(" | ");
                let [p50, p99] = [0.5, 0.99].map(|share| {
                    latencies
                        .each_mut()
                        .map(|all| format!("{:.2}", percentile(all, share) / 1e3))
                        .join(", ")
                });
                println!("| {framework} | {name} | {ours:.1} µs | {peers} | {p50} | {p99} |");
            }
        });
    }
}

/// New events, repeats, forgeries and stale requests, small and large.
pub fn soak() {
    table("Resident MB over mixed requests", "Template | after 1 million | 2 | 4 | 6 | 8 | 10");
    for template in ["axum-receiver", "actix-receiver"] {
        let [binary] = release_binaries([template]);
        block_on(async {
            let server = Server::start(&mut Command::new(binary)).await;
            let (small, large) = (body(Shape::Compact, 400), body(Shape::Pretty, 20_000));
            let mut forged = signed(&small, 1).remove(0);
            let stale = sender()
                .request(small.clone())
                .header("content-length", &small.len().to_string())
                .header("host", "localhost")
                .stale()
                .sign();
            let mut resident = Vec::new();
            for round in 1..=100 {
                let fresh = [signed(&small, 59_000), signed(&large, 1000)].concat();
                forged.headers.clone_from(&fresh[0].headers);
                forged.body = small.iter().rev().copied().collect();
                let mut mixed = Vec::from_iter(fresh.iter().map(|signed| (signed, 200)));
                mixed.extend([(&forged, 401), (&stale, 401)].repeat(10_000));
                fastrand::shuffle(&mut mixed);
                send(server.1, PATH, 64, mixed).await;
                send_good(server.1, PATH, 64, &fresh[..20_000]).await;
                if round == 10 || round % 20 == 0 {
                    resident.push(format!("{:.1}", resident_megabytes(server.0.0.id())));
                }
            }
            println!("| {template} | {} |", resident.join(" | "));
        });
    }
}

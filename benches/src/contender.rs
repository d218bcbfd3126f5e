//! One stack in a process of its own, because in one heap they slow each other's allocations.
//!
//! It takes commands on standard input: `log` installs the README's subscriber, and `time` prints
//! the microseconds that a request takes in process.

use std::{env, io::stdin, process::Command, sync::Arc, thread};

use hookward_bench::{
    events::{Doquill, GitHub, Stripe, Whole},
    payloads::Source,
    peers::{Libraries, Peer},
    stacks::{Stack, block_on},
};

/// `mode` is `path` or `http`.
pub fn command(mode: &str, framework: &str, source: Source, name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["contend", mode, framework, &format!("{source:?}"), name]);
    command
}

pub fn run(settings: &[&str]) {
    let &[mode, framework, source, name] = settings else { panic!("see `command`") };
    let source = Source::ALL.into_iter().find(|known| format!("{known:?}") == source).unwrap();
    let peer = |libraries| Stack::Peer(Arc::new(Peer::new(source, libraries)));
    let stack = match name {
        "bare" => Stack::Bare,
        "doquill::Event" => Stack::DoquillEvent(source.receiver()),
        "OrUnknown" => Stack::OrUnknown(source.receiver()),
        "struct" => Stack::Struct(source.receiver()),
        "serde_json" => peer(Libraries::SerdeJson),
        "sonic-rs" => peer(Libraries::SonicRs),
        "official" => peer(Libraries::Official),
        _ => panic!("no such contender"),
    };
    let contend = match source {
        Source::Doquill => contend::<Doquill>,
        Source::GitHub => contend::<GitHub>,
        Source::Stripe => contend::<Stripe>,
    };
    contend(mode, framework, source, stack);
}

fn contend<W: Whole>(mode: &str, framework: &str, source: Source, stack: Stack) {
    if mode == "path" {
        return block_on(time_requests::<W>(framework, source, stack));
    }
    thread::spawn(|| stdin().lines().for_each(|_| start_logging()));
    let address = env::var("LISTEN_ADDR").unwrap();
    if framework == "axum" {
        let serve = async {
            axum::serve(tokio::net::TcpListener::bind(address).await?, stack.axum::<W>()).await
        };
        tokio::runtime::Runtime::new().unwrap().block_on(serve).unwrap();
    } else {
        let app = move || actix_web::App::new().configure(|app| stack.clone().actix::<W>(app));
        block_on(async { actix_web::HttpServer::new(app).bind(address)?.run().await }).unwrap();
    }
}

async fn time_requests<W: Whole>(framework: &str, source: Source, stack: Stack) {
    let drive = stack.driver::<W>(framework).await;
    // Few at a time, so that freed requests are reused while still in cache, as in a server.
    let time = async |requests: Vec<_>| {
        let mut total = 0.0;
        for few in requests.chunks(16) {
            total += drive(few.to_vec()).await * few.len() as f64;
        }
        total / requests.len() as f64
    };
    time(source.cache_filling()).await;
    for line in stdin().lines() {
        match &*line.unwrap() {
            "log" => start_logging(),
            _ => println!("{}", time(source.requests(900)).await),
        }
    }
}

fn start_logging() {
    drop(tracing_subscriber::fmt().with_writer(std::io::sink).try_init());
}

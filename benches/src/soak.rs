//! The inline templates' memory over ten million requests.

use std::process::Command;

use hookward_bench::{
    inputs::{render_of_size, render_succeeded, sender, signed},
    load::{send, send_good},
    release_binaries, resident_megabytes,
    stacks::{PATH, block_on},
    table,
};

use crate::server::Server;

/// New events, repeats, forgeries and stale requests, small and large.
pub fn run() {
    table("Resident MB over mixed requests", "Template | after 1 million | 2 | 4 | 6 | 8 | 10");
    for template in ["axum-receiver", "actix-receiver"] {
        let [binary] = release_binaries([template]);
        block_on(async {
            let server = Server::start(&mut Command::new(binary)).await;
            let (small, large) = (render_succeeded(), render_of_size(20_000));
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

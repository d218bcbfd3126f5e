//! `hookward dashboard`. The token is the link's path: a cookie would go to every port of the host.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use axum::{Router, routing::MethodRouter};
use clap::Args;
use hookward::inbox::InboxAdmin;
use hookward_dashboard::{Access, axum::dashboard};
use http::{StatusCode, request::Parts};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::{
    inbox::connect::{Database, Store},
    output,
};

#[derive(Args)]
pub(crate) struct Dashboard {
    #[command(flatten)]
    database: Database,
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 4100)]
    port: u16,
    /// Show everything, and change nothing
    #[arg(long)]
    read_only: bool,
}

impl Dashboard {
    pub(crate) async fn run(self, json: bool) -> Result<()> {
        let mut token = [0; 16];
        getrandom::fill(&mut token)
            .map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
        let token = const_hex::encode(token);
        let access = if self.read_only { Access::ReadOnly } else { Access::ReadWrite };
        let pages = match self.database.open(false).await? {
            Store::Sqlite(store) => guarded(store, &token, access),
            Store::Postgres(store, _) => guarded(store, &token, access),
        };
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await.with_context(|| {
                format!("cannot listen on port {}; choose another with --port", self.port)
            })?;
        let url = format!("http://{}/{token}/", listener.local_addr()?);
        output::print(&if json { output::to_json(&json!({ "url": url })) } else { url })?;
        output::note("Open that link, and keep it to yourself. Ctrl-C ends it.");
        let _ = hookward_axum::serve(
            listener,
            Router::new().fallback_service(pages),
            std::future::pending(),
        )
        .await;
        Ok(())
    }
}

fn guarded(store: impl InboxAdmin + 'static, token: &str, access: Access) -> MethodRouter {
    // Digests are compared, so that the time taken says nothing of the token.
    let expected = Sha256::digest(token);
    dashboard(store, move |request: Parts| async move {
        match Sha256::digest(request.uri.path().trim_matches('/')) == expected {
            true => Ok(access),
            false => {
                Err((StatusCode::UNAUTHORIZED, "Open the link that `hookward dashboard` printed."))
            }
        }
    })
}

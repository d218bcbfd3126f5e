//! `hookward dashboard`. The access token is in the URL's path, because a browser would send a
//! cookie to every port on the host.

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
    /// The port on 127.0.0.1, or 0 for any free port
    #[arg(long, default_value_t = 4100)]
    port: u16,
    /// Allow viewing only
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
        output::note("Open that link, and do not share it. Press Ctrl-C to stop.");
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
    // Compares digests, so that the timing of the comparison reveals nothing about the token.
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

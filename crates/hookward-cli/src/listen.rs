//! `hookward listen`: a real receiver gives the answers, and `verify` explains them.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    sync::Arc,
    task::Poll,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    response::{AppendHeaders, IntoResponse, Response},
};
use clap::Args;
use hookward::{
    Head, Receiver,
    adapter::{Reply, Verified},
};
use http::{StatusCode, Uri, request::Parts};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Notify, time::timeout};

use crate::{
    input::{Header, MAX_BODY_BYTES},
    output::{self, BAD, GOOD},
    provider::{Name, ProviderOption},
    secret::{LoadedSecret, SecretOption},
    url,
    verify::Capture,
};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const SHOWN_BODY_BYTES: usize = 4096;

#[derive(Args)]
pub(crate) struct Listen {
    #[command(flatten)]
    provider: ProviderOption,
    #[command(flatten)]
    secret: SecretOption,
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 4000)]
    port: u16,
    /// The public URL that Twilio calls
    #[arg(long, value_parser = url::parse)]
    url: Option<Uri>,
}

struct Listener {
    provider: Name,
    secret: LoadedSecret,
    url: Option<Uri>,
    receiver: Receiver,
    json: bool,
    output_closed: Notify,
}

impl Listen {
    pub(crate) async fn run(self, json: bool) -> Result<()> {
        let (provider, secret, url) = (self.provider.name, self.secret.load()?, self.url);
        let rules = provider.rules(url.as_ref().map(Uri::to_string).as_deref())?;
        let receiver = Receiver::builder(rules).secret(secret.secret.clone()).build()?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .await
            .with_context(|| format!("cannot listen on port {}", self.port))?;
        output::note(&format!("listening for {provider} on http://{}", socket.local_addr()?));

        let output_closed = Notify::new();
        let listener = Arc::new(Listener { provider, secret, url, receiver, json, output_closed });
        let app = axum::Router::new().fallback(on_request).with_state(listener.clone());
        hookward_axum::serve(socket, app, listener.output_closed.notified()).await;
        Ok(())
    }
}

async fn on_request(State(listener): State<Arc<Listener>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let body = match read(body).await {
        Ok(body) => body,
        Err((status, why)) => {
            output::note(&format!("{} {}: {why}", parts.method, parts.uri));
            return status.into_response();
        }
    };
    let (outcome, response) = match listener.receive(&parts, body.clone()).await {
        Ok(()) => ("accepted", StatusCode::OK.into_response()),
        Err((outcome, reply)) => {
            let status = StatusCode::from_u16(reply.status()).unwrap_or_default();
            let response = (status, AppendHeaders(reply.headers()), Body::from(reply.into_body()));
            (if status.is_success() { outcome } else { "refused" }, response.into_response())
        }
    };
    match listener.describe(&parts, body, outcome, response.status()) {
        Ok(text) if output::try_print(&text).is_ok() => {}
        Ok(_) => listener.output_closed.notify_one(),
        Err(error) => output::note(&format!("{} {}: {error}", parts.method, parts.uri)),
    }
    response
}

async fn read(body: Body) -> Result<Bytes, (StatusCode, &'static str)> {
    match timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) => Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB, or broke off")),
        Err(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "the body took over 30 s")),
    }
}

impl Listener {
    /// An early reply comes with what it means if it is a 2xx.
    async fn receive(&self, parts: &Parts, body: Bytes) -> Result<(), (&'static str, Reply)> {
        let head = Head::new(parts.uri.path(), parts.uri.query(), &parts.headers);
        let mut chunk = Some(body);
        let verified = Verified::read(&self.receiver, head, |_| Poll::Ready(chunk.take().map(Ok)));
        let verified = verified.await.map_err(|reply| ("handshake", reply))?;
        let claimed = verified.claim().await.map_err(|reply| ("repeat", reply))?;
        let handled = claimed.run(|_| async { Ok::<_, Infallible>(http::Response::new(())) });
        handled.await.map(drop).map_err(|reply| ("refused", reply))
    }

    fn describe(
        &self,
        parts: &Parts,
        body: Bytes,
        outcome: &str,
        status: StatusCode,
    ) -> Result<String> {
        let as_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers: Vec<Header> = parts
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), as_text(value.as_bytes())))
            .collect();
        let capture = Capture {
            provider: self.provider,
            secret: self.secret.secret.clone(),
            url: self.url.as_ref().map(|public| url::as_signed(public, &parts.uri)),
            headers: &headers,
            body: body.clone(),
            now: SystemTime::now(),
        };
        let verdict = capture.judge(&self.secret.text)?;
        let (now, target) = (format!("{:.0}", Timestamp::now()), parts.uri.to_string());
        if self.json {
            let shown = headers.into_iter().filter(|(name, _)| !is_credential(name));
            return Ok(output::to_json(&json!({
                "time": now,
                "method": parts.method.as_str(),
                "target": target,
                "status": status.as_u16(),
                "outcome": outcome,
                "verdict": verdict.to_json(),
                "headers": shown.collect::<Value>(),
                "body": as_text(&body),
            })));
        }
        let style = if status.is_success() { GOOD } else { BAD };
        let text = format!(
            "{now} {} {} {} ({status}): {}\n{}",
            parts.method,
            output::escape(&target),
            output::paint(style, outcome),
            verdict.to_text(),
            output::quote(&body, SHOWN_BODY_BYTES)
        );
        Ok(text.trim_end().to_owned())
    }
}

fn is_credential(header: &str) -> bool {
    matches!(header, "authorization" | "proxy-authorization" | "cookie")
}

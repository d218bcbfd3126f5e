//! Posts signed requests as a provider would: once, following no redirect.

use std::{
    io::Read,
    time::{Duration, Instant},
};

use hookward::testing::SignedRequest;
use http::{StatusCode, Uri};
use ureq::{
    Agent, Proxy,
    config::ConfigBuilder,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

use crate::{Failed, url};

const MAX_REPLY_BYTES: u64 = 64 << 10;

pub(crate) struct Client {
    agent: Agent,
    target: Uri,
    timeout: Duration,
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    pub(crate) time: Duration,
}

impl Client {
    pub(crate) fn new(target: &Uri, timeout: Duration) -> Self {
        // A server may close the connection after a refusal, so none is reused.
        let config = agent_config(target, timeout).max_idle_connections(0);
        Self { agent: config.build().new_agent(), target: target.clone(), timeout }
    }

    pub(crate) fn post(&self, signed: &SignedRequest) -> Result<Answer, Failed> {
        let mut request = self.agent.post(signed.target(&self.target.to_string()));
        for (name, value) in &signed.headers {
            request = request.header(name, value.as_bytes());
        }
        let start = Instant::now();
        let exchange = request.send(&signed.body[..]).and_then(|mut response| {
            let mut body = Vec::new();
            response.body_mut().as_reader().take(MAX_REPLY_BYTES).read_to_end(&mut body)?;
            Ok(Answer { status: response.status(), body, time: start.elapsed() })
        });
        exchange.map_err(|error| {
            let cause = match error {
                ureq::Error::Timeout(_) => format!("gave up after {:?}", self.timeout),
                ureq::Error::Io(error) => error.to_string(),
                error => error.to_string(),
            };
            Failed(format!("no answer from {}: {cause}", url::server(&self.target)))
        })
    }
}

/// Follows no redirect, treats any status as a response, and bypasses the proxy for loopback.
pub(crate) fn agent_config(target: &Uri, timeout: Duration) -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .proxy(Proxy::try_from_env().filter(|_| !url::is_loopback(target)))
        .user_agent(concat!("hookward/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(timeout))
}

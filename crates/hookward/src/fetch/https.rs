use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, StatusCode, redirect::Policy};

use super::KeyFetcher;
use crate::{BoxError, ConfigError};

const MAX_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

/// The default [`KeyFetcher`]. It uses HTTPS only, follows no redirect, and gives up past 64 KiB or
/// 5 s. It honours `HTTPS_PROXY`.
///
/// ```
/// use hookward::fetch::{HttpsFetcher, KeyFetcher};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), hookward::ConfigError> {
/// // Plain HTTP is refused before any connection is made.
/// let error = HttpsFetcher::new()?.fetch("http://localhost/key.pem").await.unwrap_err();
/// assert!(error.to_string().contains("scheme"));
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct HttpsFetcher(Client);

impl HttpsFetcher {
    /// Trusts the system's certificate authorities.
    pub fn new() -> Result<Self, ConfigError> {
        Self::build(Ok(Client::builder()))
    }

    /// Trusts only the root certificates in a PEM bundle, such as that of a TLS-inspecting proxy.
    pub fn with_root_certificates(pem: &[u8]) -> Result<Self, ConfigError> {
        let authorities = Certificate::from_pem_bundle(pem);
        Self::build(authorities.map(|authorities| Client::builder().tls_certs_only(authorities)))
    }

    fn build(builder: reqwest::Result<ClientBuilder>) -> Result<Self, ConfigError> {
        let client = builder.and_then(|builder| {
            builder.https_only(true).redirect(Policy::none()).timeout(TIMEOUT).build()
        });
        let refuse = |error| format!("cannot set up the key fetcher: {}", explain(error));
        client.map(Self).map_err(|error| ConfigError::Setting(refuse(error)))
    }
}

impl KeyFetcher for HttpsFetcher {
    async fn fetch(&self, url: &str) -> Result<Vec<u8>, BoxError> {
        let mut response = self.0.get(url).send().await.map_err(explain)?;
        if response.status() != StatusCode::OK {
            return Err(format!("the server answered {}", response.status()).into());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            if body.len() + chunk.len() > MAX_BYTES {
                return Err("the response is over 64 KiB".into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// Formats the error and its causes. It omits the URL, because SNS's confirmation URL contains a
/// token.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

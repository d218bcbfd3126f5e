use bytes::Bytes;

use crate::Head;

/// A signed request, for any HTTP client or test harness.
///
/// ```
/// use bytes::Bytes;
/// use hookward::{Provider, testing::Sender};
///
/// let signed = Sender::random(Provider::github()).request("{}").sign();
/// let request: http::Request<Bytes> = signed.to_http("/webhooks/github");
/// assert_eq!(request.method(), "POST");
/// assert!(request.headers()["x-hub-signature-256"].as_bytes().starts_with(b"sha256="));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct SignedRequest {
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The query that the URL must have, for a provider that signs it (Twilio).
    pub query: Option<String>,
    /// The body.
    pub body: Bytes,
}

impl SignedRequest {
    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        Head::new("", None, &self.headers).header(name)
    }

    /// Appends a space to the body and keeps the signature. JSON stays valid, so only the signature
    /// check can reject it. It still verifies for a provider that does not
    /// [protect](crate::scheme::Protection) the whole body.
    pub fn tampered(mut self) -> Self {
        self.body = [&self.body[..], b" "].concat().into();
        self
    }

    /// Converts it to a `POST` to `uri`, for `tower::ServiceExt::oneshot` or an HTTP client.
    ///
    /// # Panics
    /// If `uri`, or a header that you added, is not valid HTTP.
    #[expect(clippy::expect_used, reason = "a test fails by panicking")]
    pub fn to_http<B: From<Bytes>>(&self, uri: &str) -> http::Request<B> {
        let mut request = http::Request::post(self.target(uri));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        request.body(self.body.clone().into()).expect("the URI and headers are valid")
    }

    /// `uri`, with its query replaced by the signed one if there is one.
    pub fn target(&self, uri: &str) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", uri.split_once('?').map_or(uri, |(path, _)| path)),
            None => uri.to_owned(),
        }
    }
}

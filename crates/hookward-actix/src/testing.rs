//! Signed requests for your tests: all of [`hookward::testing`], and a conversion to
//! `actix_web::test`'s requests. The [crate's example](crate) uses both.

use actix_web::test::TestRequest;
pub use hookward::testing::*;

/// A signed request as a `POST` to `uri`.
pub fn test_request(signed: &SignedRequest, uri: &str) -> TestRequest {
    let request = TestRequest::post().uri(&signed.target(uri)).set_payload(signed.body.clone());
    signed.headers.iter().cloned().fold(request, TestRequest::append_header)
}

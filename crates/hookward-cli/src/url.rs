//! The URLs that we post to, and that some providers sign.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use http::Uri;

pub(crate) fn parse(text: &str) -> Result<Uri> {
    let url = text.trim().parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
    });
    let url = url.context("write the URL as http://host/path or https://host/path")?;
    // `Uri` reads a port that is out of range as no port, and the request would go to port 80.
    let ends_in_host =
        url.authority().zip(url.host()).is_some_and(|(all, host)| all.as_str().ends_with(host));
    ensure!(ends_in_host || url.port().is_some(), "the port is not a number up to 65535");
    Ok(url)
}

/// The URL that is signed for a request to `target`, built as a receiver builds it: from `public`,
/// with the request's query, and with the request's path if `public` has none.
pub(crate) fn as_signed(public: &Uri, target: &Uri) -> String {
    let path = if public.path() == "/" { target.path() } else { public.path() };
    let query = target.query().or(public.query()).map(|query| format!("?{query}"));
    let (scheme, authority) = (public.scheme_str(), public.authority().map(|all| all.as_str()));
    format!(
        "{}://{}{path}{}",
        scheme.unwrap_or_default(),
        authority.unwrap_or_default(),
        query.unwrap_or_default()
    )
}

/// Host and port alone, because the rest may hold credentials.
pub(crate) fn server(url: &Uri) -> &str {
    url.authority().and_then(|all| all.as_str().rsplit('@').next()).unwrap_or_default()
}

pub(crate) fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub(crate) fn may_hold_password(text: &str) -> bool {
    text.contains("password=") || text.split_once(':').is_some_and(|(_, rest)| rest.contains('@'))
}

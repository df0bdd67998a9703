//! `Host` and `Origin`: a web page that a user happens to open must not reach the store.
//!
//! A browser sends any page's requests to localhost. It names the page in `Origin`, which gives away
//! a cross-site request. It does not give away DNS rebinding, where a page points its own name at
//! this machine; only the `Host` does.

use std::net::{Ipv4Addr, Ipv6Addr};

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};

use super::headers::single;
use crate::http::refusal::Refusal;
use kv::wire::ProblemKind;

/// The names by which clients may reach the server.
pub(crate) enum TrustedHosts {
    /// Tokens guard it, or it is meant to be open.
    Any,
    /// `localhost`, IP addresses, and these.
    LocalAnd(Vec<String>),
}

/// Whether the request comes from one of our own pages, or from no page.
pub(crate) fn is_same_origin(headers: &HeaderMap) -> bool {
    headers.get_all(ORIGIN).iter().all(|origin| {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin.zip(host).is_some_and(|((_, from), host)| from.eq_ignore_ascii_case(host))
    })
}

pub(crate) fn check_host(headers: &HeaderMap, trusted: &TrustedHosts) -> Result<(), Refusal> {
    // Of two, a proxy might go by the one that is not checked here.
    let host = single(headers, &HOST)?.map(|host| host.to_str().unwrap_or_default());
    if let TrustedHosts::LocalAnd(allowed) = trusted
        && host.is_some_and(|host| !is_trusted(host, allowed))
    {
        let detail = "the Host is not localhost or an IP address; name it with --allow-host";
        return Err(Refusal::new(ProblemKind::Forbidden, detail));
    }
    Ok(())
}

fn is_trusted(host: &str, allowed: &[String]) -> bool {
    let name = without_port(host);
    let bracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    name.parse::<Ipv4Addr>().is_ok()
        || name.eq_ignore_ascii_case("localhost")
        || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
        || allowed.iter().any(|allowed| without_port(allowed.trim()).eq_ignore_ascii_case(name))
}

fn without_port(host: &str) -> &str {
    host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(host)
}

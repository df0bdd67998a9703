//! A web page that a user happens to open must not reach the store.

use std::net::{Ipv4Addr, Ipv6Addr};

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};

use crate::Args;
use crate::refusal::Refusal;
use crate::wire::ProblemKind;

pub(crate) fn refuse_foreign_pages(headers: &HeaderMap, args: &Args) -> Result<(), Refusal> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    for origin in headers.get_all(ORIGIN) {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        if !origin.zip(host).is_some_and(|((_, from), host)| from.eq_ignore_ascii_case(host)) {
            let detail = "the Origin differs from the Host, and other sites' pages are not served";
            return Err(Refusal::new(ProblemKind::Forbidden, detail));
        }
    }
    // A page can point its own name at this machine, and then its Origin does match.
    let open = args.tokens.is_none() && !args.allow_anonymous;
    if open && host.is_some_and(|host| !is_trusted(host, &args.allow_host)) {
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

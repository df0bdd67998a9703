//! CORS: letting the pages of the origins in `--allow-origin` use the API.
//!
//! An allowed origin may send whatever curl may, so a preflight is granted the method and headers
//! that it asks for, and the request itself is then checked like any other. It may also read all of
//! an answer, so each answer exposes the headers that it has. There is no list of either to keep.
//!
//! Credentials are never allowed: a page must send a bearer token of its own. CORS alone does not
//! ensure that, since a browser adds the password that it remembers to a form's POST, which has no
//! preflight. So Basic is refused from another origin.

use std::str::FromStr;

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use axum::response::Response;

use super::answer;
use super::refusal::Refusal;
use super::request::is_same_origin;
use crate::service::Access;
use kv::wire::ProblemKind;

/// How long a browser may remember a preflight.
const PREFLIGHT_SECONDS: u32 = 600;

/// An origin as browsers write it: in lower case, with no default port and no slash at the end.
#[derive(Debug, Clone)]
pub(crate) struct Origin(String);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const CURE: &str = "write one origin, like https://app.example.com or \
                            http://localhost:5173, with no path or wildcard";
        let text = text.trim().to_ascii_lowercase();
        let uri: Uri = text.parse().map_err(|_| CURE)?;
        let (scheme, host) = uri.scheme_str().zip(uri.host()).ok_or(CURE)?;
        let site = format!("{scheme}://{host}");
        let whole = uri.port_u16().map_or(site.clone(), |port| format!("{site}:{port}"));
        if whole != text.trim_end_matches('/') || host.is_empty() || host.contains('*') {
            return Err(CURE);
        }
        let is_default =
            matches!((scheme, uri.port_u16()), ("http", Some(80)) | ("https", Some(443)));
        Ok(Self(if is_default { site } else { whole }))
    }
}

pub(crate) struct Cors(pub(crate) Vec<Origin>);

impl Cors {
    /// The request's `Origin`, if that is allowed.
    pub(super) fn allowed_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        self.0.iter().find_map(|Origin(it)| headers.get(ORIGIN).filter(|sent| *sent == it)).cloned()
    }

    /// Refuses another origin's request, unless that origin is allowed and sends no password.
    pub(super) fn check_origin(&self, headers: &HeaderMap, access: &Access) -> Result<(), Refusal> {
        if is_same_origin(headers) {
            return Ok(());
        }
        if self.allowed_origin(headers).is_none() {
            let detail = "the Origin differs from the Host; to serve that site's pages, or if a \
                          proxy rewrites the Host, name the origin with --allow-origin";
            return Err(Refusal::new(ProblemKind::Forbidden, detail));
        }
        let scheme = headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().get(.."basic".len()));
        if access.needs_tokens() && scheme.is_some_and(|it| it.eq_ignore_ascii_case(b"basic")) {
            let detail = "another origin's page may not use Basic, which the browser could have \
                          added; send Authorization: Bearer TOKEN";
            return Err(Refusal::new(ProblemKind::Forbidden, detail));
        }
        Ok(())
    }

    /// The answer to `request`, if it is the preflight of an allowed origin.
    pub(super) fn preflight<B>(&self, request: &Request<B>) -> Option<Response> {
        if request.method() != Method::OPTIONS {
            return None;
        }
        let asked = request.headers();
        self.allowed_origin(asked)?;
        let method = asked.get(ACCESS_CONTROL_REQUEST_METHOD)?;
        let mut response = answer::empty(StatusCode::NO_CONTENT);
        let granted = response.headers_mut();
        granted.insert(ACCESS_CONTROL_ALLOW_METHODS, method.clone());
        for names in asked.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
            granted.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
        }
        granted.insert(ACCESS_CONTROL_MAX_AGE, PREFLIGHT_SECONDS.into());
        Some(response)
    }

    /// Lets `origin`, from [`Cors::allowed_origin`], read the answer that has these headers.
    pub(super) fn add_headers(&self, origin: Option<HeaderValue>, headers: &mut HeaderMap) {
        if let Some(origin) = origin {
            let names = headers.keys().map(HeaderName::as_str).collect::<Vec<_>>().join(", ");
            let names = HeaderValue::try_from(names).expect("names of headers");
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, names);
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        }
        // Also without an origin, or a cache would give that answer to a page.
        if !self.0.is_empty() {
            headers.append(VARY, HeaderValue::from_static("Origin"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_kept_as_a_browser_would_send_it() {
        for (given, sent) in [
            (" HTTPS://App.Test:443/ ", "https://app.test"),
            ("http://app.test:80", "http://app.test"),
            ("http://app.test:443", "http://app.test:443"),
            ("http://[::1]:5173/", "http://[::1]:5173"),
            ("tauri://localhost", "tauri://localhost"),
        ] {
            assert_eq!(given.parse::<Origin>().unwrap().0, sent);
        }
    }

    #[test]
    fn what_no_browser_would_send_is_refused() {
        for given in [
            "",
            "*",
            "null",
            "app.test",
            "localhost:5173",
            "file://",
            "http://:80",
            "https://*.app.test",
            "https://app.test/page",
            "https://app.test#top",
            "https://app.test:99999",
            "https://me@app.test",
            "https://bücher.test",
        ] {
            assert!(given.parse::<Origin>().is_err(), "{given}");
        }
    }
}

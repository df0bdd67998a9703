//! The console: a page for browsers, whose files are in the binary.
//!
//! The page in `kvgroup/console/page` is a client like any other. Its files hold nothing of the store,
//! so they need no token, and it reads and writes only through the public API.

use axum::http::HeaderValue;
use axum::http::header::{ACCEPT, CONTENT_SECURITY_POLICY};
use axum::response::Response;

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, Route};
use super::refusal::Refusal;
use kv::wire::ProblemKind;

/// The page may load and ask only this server, may not be framed, and may not parse text as markup.
/// A stored value is no script to it, since values are sent as bytes with `nosniff`.
const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

const WHERE_TO_START: &str = "\
This is kvgroup, a durable key-value server. With its address in $KV:

  curl -X PUT -d hello $KV/v1/keys/greeting   # store a value
  curl $KV/v1/keys/greeting                   # read it
  curl $KV/v1/keys                            # list the keys

$KV/openapi.json lists every route, and in a browser this address is the console.
";

/// The name, media type and text of each file.
macro_rules! embed {
    ($($media_type:literal: [$($name:literal),*],)*) => {
        &[$($(($name, $media_type, include_str!(concat!("../../console/page/", $name))),)*)*]
    };
}

static FILES: &[(&str, &str, &str)] = embed! {
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": ["base.css", "screens.css"],
    "text/javascript; charset=utf-8": [
        "address.js", "api.js", "changes.js", "chart.js", "counts.js", "diff.js", "dom.js",
        "draft.js", "editor.js", "format.js", "grants.js", "health.js", "history.js", "http.js",
        "jobs.js", "key.js", "keys.js", "leases.js", "lifetime.js", "live.js", "logs.js", "main.js",
        "metrics.js", "names.js", "overview.js", "recorder.js", "signin.js", "tail.js", "tree.js",
        "value.js", "widgets.js"
    ],
};

/// Routes for people, which the OpenAPI document leaves out.
pub(super) static PAGES: &[Route] = &[
    Route { path: "/", endpoints: &[GET_HOME] },
    Route { path: "/console/{file}", endpoints: &[GET_CONSOLE_FILE] },
];

const GET_HOME: Endpoint = Endpoint {
    method: "GET",
    id: "getHome",
    summary: "The console, or where to start",
    rule: Rule::Open,
    params: &[],
    body: Content::None,
    answers: &[],
    problems: &[],
    handler: |call| Box::pin(home(call)),
};

const GET_CONSOLE_FILE: Endpoint = Endpoint {
    id: "getConsoleFile",
    summary: "A file that the console loads",
    handler: |call| Box::pin(file(call)),
    ..GET_HOME
};

async fn home(Call { request, .. }: Call) -> Result<Response, Refusal> {
    let names_html =
        |accept: &HeaderValue| accept.to_str().is_ok_and(|it| it.contains("text/html"));
    Ok(if request.headers.get_all(ACCEPT).iter().any(names_html) {
        with_csp("text/html; charset=utf-8", include_str!("../../console/page/index.html"))
    } else {
        answer::typed("text/plain; charset=utf-8", WHERE_TO_START)
    })
}

async fn file(mut call: Call) -> Result<Response, Refusal> {
    let wanted = call.path_param("file").await;
    match FILES.iter().find(|(name, ..)| *name == wanted) {
        Some((_, media_type, text)) => Ok(with_csp(media_type, text)),
        None => Err(Refusal::new(ProblemKind::NoSuchRoute, "no such file; the console is at /")),
    }
}

fn with_csp(media_type: &'static str, text: &'static str) -> Response {
    let mut response = answer::typed(media_type, text);
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CSP));
    response
}

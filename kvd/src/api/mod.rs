//! The routes, and the steps that every request takes before its handler.

mod call;
mod keys;
mod list;
mod logs;
mod openapi;
mod operating;
mod router;
mod routes;
mod txn;
mod watch;

use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONNECTION};
use axum::http::{HeaderValue, Method};
use axum::response::Response;

use crate::access::refuse_foreign_pages;
use crate::app::App;
use crate::refusal::Refusal;
use crate::wire::ProblemKind;
use call::Call;
use routes::{Endpoint, KEY_PATH, Route};

pub(crate) use router::Api;

async fn answer(app: &'static App, route: Option<&'static Route>, request: Request) -> Response {
    let start = Instant::now();
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let endpoint =
        route.and_then(|route| route.endpoints.iter().find(|it| it.method == method.as_str()));
    let has_body = !request.body().is_end_stream();
    let answer = dispatch(app, route, endpoint, request).await;
    let mut response = answer.unwrap_or_else(Refusal::into_response);
    if has_body && may_leave_body_unread(endpoint, &response) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    app.metrics.note_request(
        route.map_or("other", |route| route.path),
        endpoint.map_or("other", |endpoint| endpoint.method),
        response.status().as_u16(),
        start.elapsed().as_secs_f64(),
    );
    response
}

async fn dispatch(
    app: &'static App,
    route: Option<&Route>,
    endpoint: Option<&'static Endpoint>,
    request: Request,
) -> Result<Response, Refusal> {
    refuse_foreign_pages(request.headers(), &app.args)?;
    let Some(route) = route else {
        let detail = format!("no such route; a key is at {KEY_PATH}, and /openapi.json lists all");
        return Err(Refusal::new(ProblemKind::NoSuchRoute, detail));
    };
    let Some(endpoint) = endpoint else { return Err(method_not_allowed(route)) };
    let answer = (endpoint.handler)(Call::admit(app, endpoint, request)?).await;
    if endpoint.method != "GET"
        && answer.as_ref().is_err_and(|it| it.problem().kind == ProblemKind::Overloaded)
    {
        app.metrics.shed_writes.inc();
    }
    answer
}

/// The connection may then have to close, and a client must know before it sends more on it.
fn may_leave_body_unread(endpoint: Option<&Endpoint>, response: &Response) -> bool {
    endpoint.is_none_or(|endpoint| matches!(endpoint.body, openapi::Content::None))
        || matches!(response.status().as_u16(), 400 | 401 | 403 | 413)
}

fn method_not_allowed(route: &Route) -> Refusal {
    let methods: Vec<_> = route.endpoints.iter().map(|endpoint| endpoint.method).collect();
    let allowed = methods.join(", ").replace("GET", "GET, HEAD");
    Refusal::new(ProblemKind::MethodNotAllowed, format_args!("{} takes {allowed}", route.path))
        .header(ALLOW, HeaderValue::try_from(allowed).expect("names of methods"))
}

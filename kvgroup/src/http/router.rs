//! Finding a request's endpoint, and the steps that every request takes around its handler.

use std::time::{Duration, Instant};

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONNECTION};
use axum::http::{HeaderValue, Method, Uri};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, any};
use percent_encoding::percent_decode_str;
use tower_service::Service as _;

use super::call::{Call, Context, Rule};
use super::console::PAGES;
use super::cors::Cors;
use super::endpoint::{Content, Endpoint, KEY_PATH, LIVE_PATH, Route};
use super::events::EventCache;
use super::refusal::Refusal;
use super::request::{
    TrustedHosts, check_expected_name, check_host, list_hint, reject_encoded_body,
};
use super::routes::ROUTES;
use super::{answer, fencing, openapi, operating};
use crate::service::{Error, RequestMeter, Service, Session};
use kv::wire::{Outcome, ProblemKind};

pub(crate) struct Api {
    router: Router,
    /// Answers a request whose path is unknown.
    unknown: &'static Mounted,
    /// The endpoints at [`KEY_PATH`], for the short cut.
    keys: Vec<&'static Mounted>,
}

/// An endpoint, with all that it needs to answer. If `endpoint` is `None`, it answers an unknown
/// method. If `route` is `None` too, it answers an unknown path.
struct Mounted {
    context: &'static Context,
    hosts: &'static TrustedHosts,
    cors: &'static Cors,
    route: Option<&'static Route>,
    endpoint: Option<&'static Endpoint>,
    meter: RequestMeter,
}

impl Api {
    pub(crate) fn new(
        service: &'static Service,
        hosts: TrustedHosts,
        cors: Cors,
        stall_timeout: Duration,
    ) -> Self {
        let openapi = answer::json_line(&openapi::document(service.access.needs_tokens())).into();
        let context = Context { service, stall_timeout, openapi, events: EventCache::new() };
        let (context, hosts, cors) = &*Box::leak(Box::new((context, hosts, cors)));
        let mount = |route: Option<&'static Route>, endpoint: Option<&'static Endpoint>| {
            let path = route.map_or("other", |route| route.path);
            let method = endpoint.map_or("other", |endpoint| endpoint.method);
            let hosts = if path == LIVE_PATH { &TrustedHosts::Any } else { hosts };
            let meter = RequestMeter::new(service.metrics, path, method);
            &*Box::leak(Box::new(Mounted { context, hosts, cors, route, endpoint, meter }))
        };

        let unknown = mount(None, None);
        let mut router = Router::new().fallback(move |request| unknown.answer_routed(request));
        let mut keys = Vec::new();
        for route in ROUTES.iter().chain(PAGES) {
            let endpoints =
                route.endpoints.iter().map(|endpoint| mount(Some(route), Some(endpoint)));
            let endpoints = Vec::from_iter(endpoints);
            let methods = method_router(&endpoints, mount(Some(route), None));
            router = match route.path.strip_suffix("{key}") {
                // A key may have slashes, and an empty one is for its handler to refuse.
                Some(stem) => {
                    router.route(stem, methods.clone()).route(&format!("{stem}{{*key}}"), methods)
                }
                None => router.route(route.path, methods),
            };
            if route.path == KEY_PATH {
                keys = endpoints;
            }
        }
        Self { router, unknown, keys }
    }

    pub(crate) async fn answer(&self, session: Session, mut request: Request) -> Response {
        if let Some(endpoint) = self.short_cut(&request) {
            return endpoint.answer(session, request).await;
        }
        request.extensions_mut().insert(session);
        let Ok(response) = self.router.clone().call(request).await;
        response
    }

    /// Finds a key's endpoint without axum's router, which allocates. Nearly all requests are for one
    /// key. A HEAD is left to the router, which sets its length.
    fn short_cut(&self, request: &Request) -> Option<&'static Mounted> {
        let is_for_key = request.uri().path().starts_with("/v1/keys/");
        self.keys.iter().copied().find(|it| is_for_key && it.method() == request.method())
    }

    /// The answer to a request for which `--max-connections` has no room. A server that is only
    /// busy is alive, and must not be restarted for it.
    pub(crate) fn answer_at_limit(&self, request: &Request) -> Response {
        let cause = "the server has reached --max-connections, or the last of them, which are \
                     kept for requests that do not wait";
        let mut response = match request.uri().path() {
            LIVE_PATH => operating::alive(),
            _ => Refusal::overloaded(cause).into_response(),
        };
        let cors = self.unknown.cors;
        cors.add_headers(cors.allowed_origin(request.headers()), response.headers_mut());
        response
    }

    /// Applies our rules for `Host` and `Origin` to a request that another protocol will `serve`.
    pub(crate) async fn guard_from_pages<F: Future<Output = Response>>(
        &self,
        request: Request,
        serve: impl FnOnce(Request) -> F,
    ) -> Response {
        let origin = self.unknown.cors.allowed_origin(request.headers());
        let mut response = match self.unknown.check_page(&request) {
            Ok(Some(preflight)) => preflight,
            Ok(None) => serve(request).await,
            Err(refusal) => refusal.into_response(),
        };
        self.unknown.cors.add_headers(origin, response.headers_mut());
        response
    }
}

/// Whether the target is a watch, or has the parameter `wait`.
pub(crate) fn may_wait(target: &Uri) -> bool {
    let mut names =
        target.query().unwrap_or_default().split('&').flat_map(|it| it.split('=').next());
    target.path() == "/v1/watch" || names.any(|name| percent_decode_str(name).eq(*b"wait"))
}

/// axum has no filter for Terraform's LOCK and UNLOCK, so the fallback looks for those.
fn method_router(endpoints: &[&'static Mounted], unknown: &'static Mounted) -> MethodRouter {
    let all = endpoints.to_vec();
    let fallback = any(move |request: Request| {
        let found = all.iter().copied().find(|it| it.method() == request.method());
        found.unwrap_or(unknown).answer_routed(request)
    });
    endpoints.iter().fold(fallback, |methods, &endpoint| {
        let method = endpoint.method().parse::<Method>().expect("the name of a method");
        match MethodFilter::try_from(method) {
            Ok(filter) => methods.on(filter, move |request| endpoint.answer_routed(request)),
            Err(_) => methods,
        }
    })
}

impl Mounted {
    fn method(&self) -> &'static str {
        self.endpoint.map_or("", |endpoint| endpoint.method)
    }

    async fn answer_routed(&self, request: Request) -> Response {
        let session = *request.extensions().get().expect("the router is given the session");
        self.answer(session, request).await
    }

    async fn answer(&self, session: Session, request: Request) -> Response {
        let start = Instant::now();
        let endpoint = self.endpoint.filter(|it| it.rule.applies_to(request.uri().path()));
        let has_body = !request.body().is_end_stream();
        let origin = self.cors.allowed_origin(request.headers());
        let answer = self.dispatch(session, endpoint, request).await;
        let mut response = answer.unwrap_or_else(Refusal::into_response);
        self.cors.add_headers(origin, response.headers_mut());
        if has_body && may_leave_body_unread(endpoint, &response) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.meter.record(response.status().as_u16(), start.elapsed());
        response
    }

    /// Refuses what another site's page may not ask. Returns the answer if it is a preflight.
    fn check_page(&self, request: &Request) -> Result<Option<Response>, Refusal> {
        check_host(request.headers(), self.hosts)?;
        self.cors.check_origin(request.headers(), self.context.service.access)?;
        Ok(self.cors.preflight(request))
    }

    async fn dispatch(
        &self,
        session: Session,
        endpoint: Option<&Endpoint>,
        request: Request,
    ) -> Result<Response, Refusal> {
        if let Some(granted) = self.check_page(&request)? {
            return Ok(granted);
        }
        // Before the route is judged, since a rewritten path may have lost its route.
        let name = self.route.and_then(|it| it.endpoints[0].rule.name_in(request.uri().path()));
        check_expected_name(request.headers(), name)?;
        let Some(route) = self.route else {
            let detail =
                format!("no such route; a key is at {KEY_PATH}, and /openapi.json lists all");
            return Err(Refusal::new(ProblemKind::NoSuchRoute, detail));
        };
        let Some(endpoint) = endpoint else {
            return Err(method_not_allowed(route, request.uri().path()));
        };
        if !request.body().is_end_stream() {
            reject_encoded_body(request.headers())?;
        }
        let is_read = endpoint.method == "GET";
        let reads_key = is_read && matches!(endpoint.rule, Rule::Key(_));
        let hint =
            name.filter(|_| reads_key).and_then(|name| list_hint(name, request.uri().query()));

        let service = self.context.service;
        let call = Call::admit(self.context, session, endpoint.rule, endpoint.params, request);
        let answer = match call.map(endpoint.handler) {
            Err(refusal) => Err(refusal),
            Ok(serve) if fencing::is_exempt(service, route.path, endpoint.rule) => serve.await,
            Ok(serve) => session.while_owner(serve).await.unwrap_or_else(|error| match error {
                Error::NotOwner(cause, _) if is_read => {
                    Err(fencing::refusal(cause, Outcome::NotApplied))
                }
                _ => Err(error.into()),
            }),
        };
        answer.map_err(|refusal| match hint {
            Some(hint) if matches!(refusal.problem().status, 400 | 404) => refusal.hint(hint),
            _ if !is_read && refusal.problem().kind == ProblemKind::Overloaded => {
                service.metrics.shed_writes.inc();
                refusal
            }
            _ => refusal,
        })
    }
}

/// An unread body may force the connection to close, and the client must be told before it sends more.
fn may_leave_body_unread(endpoint: Option<&Endpoint>, response: &Response) -> bool {
    endpoint.is_none_or(|endpoint| matches!(endpoint.body, Content::None))
        || matches!(response.status().as_u16(), 400 | 401 | 403 | 413 | 415)
}

fn method_not_allowed(route: &Route, path: &str) -> Refusal {
    let endpoints = route.endpoints.iter().filter(|endpoint| endpoint.rule.applies_to(path));
    let methods: Vec<_> = endpoints.map(|endpoint| endpoint.method).collect();
    let allowed = methods.join(", ").replace("GET", "GET, HEAD");
    let may_push = methods.len() < route.endpoints.len();
    let push = if may_push { "; a POST pushes a job only if the path ends in /" } else { "" };
    Refusal::new(
        ProblemKind::MethodNotAllowed,
        format_args!("{} takes {allowed}{push}", route.path),
    )
    .header(ALLOW, HeaderValue::try_from(allowed).expect("names of methods"))
}

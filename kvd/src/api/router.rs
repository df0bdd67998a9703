//! Finding a request's route.

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request};
use axum::response::Response;
use axum::routing::any;
use hyper::body::Incoming;
use tower_service::Service;

use super::answer;
use super::routes::{KEY_PATH, ROUTES, Route};
use crate::app::App;

#[derive(Clone)]
pub(crate) struct Api {
    app: &'static App,
    router: Router,
    key_route: Option<&'static Route>,
}

impl Api {
    pub(crate) fn new(app: &'static App) -> Self {
        let mut router = Router::new().fallback(move |request| answer(app, None, request));
        for route in ROUTES {
            let handler = any(move |request| answer(app, Some(route), request));
            router = match route.path.strip_suffix("{key}") {
                // A key may have slashes, and an empty one is for its handler to refuse.
                Some(stem) => {
                    router.route(stem, handler.clone()).route(&format!("{stem}{{*key}}"), handler)
                }
                None => router.route(route.path, handler),
            };
        }
        Self { app, router, key_route: ROUTES.iter().find(|route| route.path == KEY_PATH) }
    }

    /// Nearly all requests are for one key. Its route is plain to see, and the router's boxes and
    /// captures would add about a tenth to their cost. A HEAD needs the router to set its length.
    pub(crate) async fn answer(&self, request: Request<Incoming>) -> Response {
        if request.uri().path().starts_with("/v1/keys/") && request.method() != Method::HEAD {
            return answer(self.app, self.key_route, request.map(Body::new)).await;
        }
        let Ok(response) = self.router.clone().call(request).await;
        response
    }
}

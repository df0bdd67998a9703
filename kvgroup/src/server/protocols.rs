//! Handing each request to its protocol, with a session for its caller.

use std::net::SocketAddr;

use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;

use super::callers::Callers;
use super::slots::Admission;
use crate::service::{Certificate, Service, Session};
use crate::{etcd, http};

pub(super) struct Protocols {
    pub(super) service: &'static Service,
    pub(super) http: http::Api,
    pub(super) etcd: etcd::Api,
    pub(super) callers: Callers,
}

/// The client at the other end of a connection.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    pub(super) certificate: Option<Certificate>,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Http,
    Grpc,
    /// etcd's calls as JSON.
    Gateway,
}

impl Protocol {
    fn of<B>(request: &Request<B>) -> Self {
        if etcd::is_grpc(request) {
            Self::Grpc
        } else if etcd::is_gateway_path(request.uri().path()) {
            Self::Gateway
        } else {
            Self::Http
        }
    }

    fn may_wait<B>(self, request: &Request<B>) -> bool {
        match self {
            Self::Http => http::may_wait(request.uri()),
            Self::Grpc | Self::Gateway => etcd::may_wait(request.uri().path()),
        }
    }
}

impl Protocols {
    pub(super) async fn answer(
        &'static self,
        peer: &Peer,
        admission: Admission,
        request: Request<Body>,
    ) -> Response {
        let protocol = Protocol::of(&request);
        let session = self.session(protocol, peer, &request);
        let visit = self.callers.begin(session, peer.address, &request);
        let is_admitted = match admission {
            Admission::Serve => true,
            Admission::ServeOnce => !protocol.may_wait(&request),
            Admission::Refuse => false,
        };
        // etcd's futures are large. Boxing them keeps every connection's task small.
        let etcd = |request| Box::pin(self.etcd.answer(session, request));
        let mut response = match protocol {
            Protocol::Http if !is_admitted => self.http.answer_at_limit(&request),
            _ if !is_admitted => etcd::overloaded(&request),
            Protocol::Http => self.http.answer(session, request).await,
            Protocol::Grpc => etcd(request).await,
            Protocol::Gateway => Box::pin(self.http.guard_from_pages(request, etcd)).await,
        };
        if admission != Admission::Serve {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        visit.end(&response);
        response
    }

    fn session(&self, protocol: Protocol, peer: &Peer, request: &Request<Body>) -> Session {
        let headers = request.headers();
        // A browser sends its certificate even for another site's page, so it must not count there.
        let certificate = peer.certificate.filter(|_| http::is_same_origin(headers));
        match protocol {
            Protocol::Http => self.service.session(certificate, || http::presented_token(headers)),
            _ => self.service.session(certificate, || etcd::presented_token(headers)),
        }
    }
}

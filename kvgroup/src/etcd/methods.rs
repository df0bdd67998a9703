//! The table of the calls that are served. Every other gets UNIMPLEMENTED.

use axum::body::Body;
use axum::http::Request;
use futures_util::future::BoxFuture;
use tonic::Status;

use super::call::Call;
use super::receive::{Requests, Size};
use super::send::Answer;
use super::{
    Format, auth, cluster, compact, delete, election, lease, lock, put, range, txn, watch,
};

type Serve = fn(Call, Request<Body>) -> BoxFuture<'static, Result<Body, Status>>;

pub(super) struct Method {
    pub(super) grpc: &'static str,
    /// The gateway's path, after `/v3/`.
    json: &'static str,
    pub(super) serve: Serve,
}

/// A verb that takes one request, of this [`Size`].
macro_rules! unary {
    ($verb:path, $size:ident) => {
        |mut call, request| {
            let body = request.into_body();
            Box::pin(async move {
                call.begin().await?;
                let request = call.receive(body, Size::$size).await?;
                $verb(&mut call, request).await?.send(call).await
            })
        }
    };
}

/// A verb that takes a stream of requests, and answers with a stream.
macro_rules! streaming {
    ($verb:path) => {
        |call, request| {
            let requests = Requests::new(request.into_body(), call.format);
            Box::pin(async move {
                call.begin().await?;
                let responses = $verb(&call, requests);
                Ok(call.stream(responses))
            })
        }
    };
}

macro_rules! methods {
    ($($grpc:literal $json:literal => $serve:expr;)*) => {
        pub(super) static METHODS: &[Method] = &[$(Method { grpc: $grpc, json: $json, serve: $serve }),*];
    };
}

methods! {
    "/etcdserverpb.KV/Range" "kv/range" => unary!(range::range, Small);
    "/etcdserverpb.KV/Put" "kv/put" => unary!(put::put, Value);
    "/etcdserverpb.KV/Txn" "kv/txn" => unary!(txn::txn, Txn);
    "/etcdserverpb.KV/DeleteRange" "kv/deleterange" => unary!(delete::delete, Small);
    "/etcdserverpb.KV/Compact" "kv/compaction" => unary!(compact::compact, Small);
    "/etcdserverpb.Watch/Watch" "watch" => streaming!(watch::WatchStream::new);

    "/etcdserverpb.Lease/LeaseGrant" "lease/grant" => unary!(lease::grant, Small);
    "/etcdserverpb.Lease/LeaseRevoke" "lease/revoke" => unary!(lease::revoke, Small);
    "/etcdserverpb.Lease/LeaseKeepAlive" "lease/keepalive" => streaming!(lease::KeepAlive::new);
    "/etcdserverpb.Lease/LeaseTimeToLive" "lease/timetolive" => unary!(lease::time_to_live, Small);
    "/etcdserverpb.Lease/LeaseLeases" "lease/leases" => unary!(lease::list, Small);

    "/v3lockpb.Lock/Lock" "lock/lock" => unary!(lock::lock, Small);
    "/v3lockpb.Lock/Unlock" "lock/unlock" => unary!(lock::unlock, Small);
    "/v3electionpb.Election/Campaign" "election/campaign" => unary!(election::campaign, Value);
    "/v3electionpb.Election/Proclaim" "election/proclaim" => unary!(election::proclaim, Value);
    "/v3electionpb.Election/Leader" "election/leader" => unary!(election::leader, Small);
    "/v3electionpb.Election/Observe" "election/observe" => unary!(election::observe, Small);
    "/v3electionpb.Election/Resign" "election/resign" => unary!(election::resign, Small);

    "/etcdserverpb.Maintenance/Status" "maintenance/status" => unary!(cluster::status, Small);
    "/etcdserverpb.Maintenance/Alarm" "maintenance/alarm" => unary!(cluster::alarm, Small);
    "/etcdserverpb.Maintenance/Defragment" "maintenance/defragment" => unary!(cluster::defragment, Small);
    "/etcdserverpb.Cluster/MemberList" "cluster/member/list" => |call, request| {
        Box::pin(cluster::list_members(call, request))
    };

    "/etcdserverpb.Auth/AuthStatus" "auth/status" => unary!(auth::status, Small);
    "/etcdserverpb.Auth/Authenticate" "auth/authenticate" => |call, request| {
        Box::pin(auth::authenticate(call, request.into_body()))
    };
}

/// The index of the method at `path`.
pub(super) fn find(format: Format, path: &str) -> Option<usize> {
    if format == Format::Grpc {
        return METHODS.iter().position(|method| method.grpc == path);
    }
    // Older clients have the calls on leases under `kv/`.
    let older = path.strip_prefix("/v3/kv/").filter(|rest| rest.starts_with("lease/"));
    let name = older.or(path.strip_prefix("/v3/"))?;
    METHODS.iter().position(|method| method.json == name)
}

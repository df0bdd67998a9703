//! Our own API over HTTP/2, and clients that misuse its streams.

use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{Reason, RecvStream, SendStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;

use crate::harness::{Answer, Archive, Launch, PATIENCE, Server, Signal, eventually};
use crate::tls;

/// One connection, which a thread of its own drives.
struct Client {
    runtime: Runtime,
    requests: SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
}

impl Client {
    fn connect(server: &Server) -> Self {
        Self::over(async { TcpStream::connect(&server.address).await.unwrap() })
    }

    fn over(socket: impl Future<Output: AsyncRead + AsyncWrite + Unpin + Send + 'static>) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let mut builder = Builder::new();
        // So that one stream which is not read leaves room for the others.
        builder.initial_connection_window_size(16 << 20);
        let handshake = runtime.block_on(async { builder.handshake(socket.await).await });
        let (requests, connection) = handshake.unwrap();
        Self { connection: runtime.spawn(connection), runtime, requests }
    }

    fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).unwrap()
    }

    /// Sends the head of a request that is written as in a transcript. The target may be a URL.
    fn open(&self, request: &str, has_body: bool) -> (ResponseFuture, SendStream<Bytes>) {
        let mut parts = request.split(" | ");
        let (method, target) = parts.next().unwrap().split_once(' ').unwrap();
        let origin = if target.starts_with('/') { "http://localhost" } else { "" };
        let head = hyper::Request::builder().method(method).uri(format!("{origin}{target}"));
        let headers = parts.filter_map(|part| part.split_once(": "));
        let head = headers.fold(head, |head, (name, value)| head.header(name, value));
        let mut requests = self.wait(self.requests.clone().ready()).unwrap();
        requests.send_request(head.body(()).unwrap(), !has_body).unwrap()
    }

    fn begin(&self, request: &str) -> ResponseFuture {
        let body = request.split_once(" | =").map(|(_, body)| body.to_owned());
        let (answer, mut stream) = self.open(request, body.is_some());
        if let Some(body) = body {
            // The server may have answered already.
            let _ = stream.send_data(body.into(), true);
        }
        answer
    }

    fn chunk(&self, body: &mut RecvStream) -> Option<Bytes> {
        let chunk = self.wait(body.data())?.unwrap();
        body.flow_control().release_capacity(chunk.len()).unwrap();
        Some(chunk)
    }

    fn finish(&self, answer: ResponseFuture) -> Answer {
        let (head, mut body) = self.wait(answer).unwrap().into_parts();
        let headers = head.headers.iter();
        let headers = headers.map(|(name, it)| (name.to_string(), it.to_str().unwrap().to_owned()));
        let body = std::iter::from_fn(|| self.chunk(&mut body)).flatten().collect();
        Answer { status: head.status.as_u16(), headers: headers.collect(), body }
    }

    #[track_caller]
    fn play(&self, script: &str) {
        for exchange in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (request, expected) = exchange.split_once(" => ").unwrap();
            self.finish(self.begin(request.trim())).meets(expected);
        }
    }

    fn await_close(&self) {
        eventually("the connection is closed", || self.connection.is_finished());
    }
}

#[test]
fn the_same_port_serves_the_same_api() {
    let server = Server::start();
    let client = Client::connect(&server);
    client.play(
        r#"
        PUT /v1/keys/a | Idempotency-Key: k | =one => 201 | ETag: "1"
        GET /v1/keys/a                  => 200 | =one
        HEAD /v1/keys/a                 => 200 | Content-Length: 3 | =
        HEAD /nothing                   => 404 | =
        GET /v1/keys/a | If-None-Match: "1" => 304
        DELETE /v1/keys/b | =unread     => 404 | no Connection
        GET /v1/keys?prefix=a           => 200 | ~"key":"a"
        POST /no.Such/Method | Content-Type: application/grpc => 200 | grpc-status: 12
        "#,
    );
    server.play("PUT /v1/keys/a | Idempotency-Key: k | =one => 201 | Idempotency-Replayed: true");

    let large = "x".repeat(3 << 20);
    client.play(&format!(
        "PUT /v1/keys/large | ={large} => 201\nGET /v1/keys/large => 200 | ={large}"
    ));
    let page = client.finish(client.begin("GET /v1/keys?prefix=large&values=true")).json();
    assert!(page["keys"][0]["value"] == large);
    client.play(&format!("GET /healthz{} => 431", " | X-A: b".repeat(101)));
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn a_refusal_does_not_reset_a_body_that_is_still_arriving() {
    let server = Server::start();
    let client = Client::connect(&server);
    let (answer, mut body) = client.open("PUT /v1/keys/a?unknown", true);
    client.finish(answer).meets("400 invalid-request");
    client.play("GET /v1/keys/a => 404");
    body.send_data("late".into(), true).unwrap();
}

#[test]
fn the_authority_is_checked_as_the_host_is() {
    let server = Server::start();
    Client::connect(&server).play(
        "
        GET http://rebound.test/v1/keys                        => 403 forbidden | ~--allow-host
        GET http://rebound.test/version                        => 403 forbidden
        GET http://rebound.test/v1/keys | Host: localhost      => 400 invalid-header
        GET /v1/keys | Host: localhost                         => 200
        PUT /v1/keys/a | Origin: http://localhost              => 201
        PUT /v1/keys/a | Origin: http://other.test             => 403 forbidden
        POST /v3/kv/put | Origin: http://other.test            => 403 forbidden
        POST http://any.test/no.Such/Method | Content-Type: application/grpc => 200
        ",
    );
}

#[test]
fn tls_agrees_on_it_in_the_handshake() {
    let server = tls::launch(tls::FIRST).start();
    let mut config = tls::trusting(tls::FIRST[0]);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let client = Client::over(async {
        let socket = TcpStream::connect(&server.address).await.unwrap();
        let connector = TlsConnector::from(std::sync::Arc::new(config));
        connector.connect("localhost".try_into().unwrap(), socket).await.unwrap()
    });
    client.play("PUT https://localhost/v1/keys/a | Origin: https://localhost | =one => 201");
}

#[test]
fn a_first_packet_that_could_start_either_protocol_is_waited_out() {
    let server = Server::start();
    let (mut connection, request) = (server.connect(), server.request("PUT /v1/keys/a").bytes());
    connection.write(&request[..1]).unwrap();
    server.await_metric("kv_connections", 2);
    connection.write(&request[1..]).unwrap();
    connection.answer().unwrap().is(201);
}

#[test]
#[cfg(target_os = "linux")]
fn streams_share_a_sync_and_one_that_is_reset_is_a_client_that_hung_up() {
    let server = Launch::new("kvgroup").faulty_disk().start();
    let client = Client::connect(&server);
    server.disk().hold();
    let first = client.begin("PUT /v1/keys/first");
    server.disk().wait_until_held();
    let puts = Vec::from_iter((0..500).map(|n| client.begin(&format!("PUT /v1/keys/{n} | =x"))));
    let (_, mut queued) = client.open("PUT /v1/keys/queued", false);
    let (_, mut half) = client.open("PUT /v1/keys/half", true);
    half.send_data("half".into(), false).unwrap();
    server.await_metric("kv_queue_depth", 501);
    server.await_metric("kv_in_flight_bytes", 504);
    queued.send_reset(Reason::CANCEL);
    half.send_reset(Reason::NO_ERROR);
    server.await_metric("kv_in_flight_bytes", 500);
    client.play("GET /v1/keys/0 => 404");

    server.disk().release();
    puts.into_iter().chain([first]).for_each(|put| client.finish(put).meets("201"));
    client.play("GET /v1/keys/queued => 404\nGET /v1/keys/half => 404");
    assert_eq!(server.metric("kv_syncs_total"), 2.0);
}

#[test]
fn streams_count_against_the_connections_and_waits_cannot_take_the_last() {
    let server = Server::with(&["--max-connections", "8"]);
    let client = Client::connect(&server);
    let lock = "PUT /v1/keys/lock?wait=10m | If-None-Match: *";
    client.play(&format!("{lock} => 201"));
    // One comes with the connection, and four stand for each of six others.
    let mut waiters = Vec::from_iter((0..25).map(|_| client.begin(lock)));
    client.play(&format!("{lock} => 503 overloaded\nGET /metrics => 200 | ~kv_lock_waiters 25"));
    server.play("GET /v1/keys/lock => 200 | Connection: close");
    client.play("DELETE /v1/keys/lock => 204");
    client.finish(waiters.remove(0)).is(201);
    drop(waiters);
    let is_kept = || server.request("GET /healthz").send().header("connection").is_none();
    eventually("the slots are free again", is_kept);
}

#[test]
fn a_connection_past_the_limit_is_told_so_and_closed() {
    let server = Server::with(&["--max-connections", "1"]);
    let _open = server.connect();
    let client = Client::connect(&server);
    client.play("GET /healthz => 503 overloaded");
    client.await_close();
}

#[test]
fn a_stream_that_is_not_read_gives_its_memory_back() {
    let server = Server::with(&["--stall-timeout", "500ms"]);
    let client = Client::connect(&server);
    client.play(&format!("PUT /v1/keys/large | ={} => 201", "x".repeat(1 << 20)));
    let _unread = client.wait(client.begin("GET /v1/keys/large")).unwrap();
    client.await_close();
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn an_idle_connection_is_closed_but_one_with_a_quiet_watch_is_not() {
    let server = Server::with(&["--idle-timeout", "500ms"]);
    let watcher = Client::connect(&server);
    let mut events = watcher.wait(watcher.begin("GET /v1/watch")).unwrap().into_body();
    assert!(watcher.chunk(&mut events).unwrap().starts_with(b"event: progress"));
    for _ in 0..2 {
        Client::connect(&server).await_close();
    }
    watcher.play("PUT /v1/keys/a => 201");
    assert!(watcher.chunk(&mut events).unwrap().starts_with(b"event: change"));
}

/// The preface and empty settings, and then these frames: each a type, flags, a stream and a payload.
fn raw(frames: impl IntoIterator<Item = (u8, u8, u32, &'static [u8])>) -> Vec<u8> {
    let mut bytes = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    for (kind, flags, stream, payload) in [(4, 0, 0, &[][..])].into_iter().chain(frames) {
        bytes.extend([0, 0, payload.len() as u8, kind, flags]);
        bytes.extend(stream.to_be_bytes().iter().chain(payload));
    }
    bytes
}

/// The frame that opens `GET /v1/watch`.
fn raw_watch(stream: u32) -> (u8, u8, u32, &'static [u8]) {
    (1, 5, stream, b"\x82\x86\x04\x09/v1/watch\x01\x09localhost")
}

#[test]
fn a_client_that_answers_no_ping_is_dropped() {
    let server = Server::with(&["--idle-timeout", "500ms", "--stall-timeout", "500ms"]);
    let mut silent = server.connect();
    silent.write(raw([raw_watch(1)])).unwrap();
    server.await_metric("kv_watchers", 1);
    server.await_metric("kv_watchers", 0);
}

#[test]
fn a_flood_of_resets_leaves_nothing_behind() {
    let server = Server::start();
    let reset = |stream| (3, 0, stream, &[0, 0, 0, 8][..]);
    let flood = (1..20_000).step_by(2).flat_map(|stream| [raw_watch(stream), reset(stream)]);
    let mut connection = server.connect();
    // The server may cut it off.
    let _ = connection.write(raw(flood));
    server.play("PUT /v1/keys/a => 201");
    drop(connection);
    server.await_metric("kv_connections", 1);
    server.await_metric("kv_watchers", 0);
}

#[test]
fn a_stop_ends_watches_and_does_not_wait_for_a_silent_client() {
    let mut server = Server::start();
    let client = Client::connect(&server);
    let mut events = client.wait(client.begin("GET /v1/watch")).unwrap().into_body();
    let mut silent = server.connect();
    silent.write(raw([raw_watch(1)])).unwrap();
    server.await_metric("kv_watchers", 2);
    server.signal(Signal::TERM);
    while client.chunk(&mut events).is_some() {}
    assert!(server.wait().success());
    assert!(server.log().contains("stopped") && !server.log().contains("out of time"));
}

#[test]
fn a_server_that_is_replaced_ends_its_watches_and_sends_its_clients_away() {
    let archive = Archive::new();
    let launch = || archive.launch(&["--archive-wait", "--archive-restore"]);
    let old = archive.launch(&["--archive-wait"]).start();
    let client = Client::connect(&old);
    client.play("PUT /v1/keys/a => 201");
    let mut events = client.wait(client.begin("GET /v1/watch")).unwrap().into_body();
    let _new = launch().start();
    while client.chunk(&mut events).is_some() {}
    client.play("GET /v1/keys/a => 503 store-unavailable");
    client.await_close();
}

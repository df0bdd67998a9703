//! The fixtures are self-signed for `localhost`, and guard nothing. They are valid for thousands of
//! years, but for the two whose names say otherwise.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::harness::{Launch, Server, Signal, binary, eventually};

pub const FIRST: [&str; 2] =
    [include_str!("../fixtures/first.crt"), include_str!("../fixtures/first.key")];
const SECOND: [&str; 2] =
    [include_str!("../fixtures/second.crt"), include_str!("../fixtures/second.key")];

fn install(launch: &Launch, [cert, key]: [&str; 2]) {
    fs::write(launch.path("cert"), cert).unwrap();
    fs::write(launch.path("key"), key).unwrap();
}

pub fn launch(files: [&str; 2]) -> Launch {
    let launch = Launch::new("kvgroup").flags(&["--tls-cert", "cert", "--tls-key", "key"]);
    install(&launch, files);
    launch
}

/// The settings of a client that trusts only `cert`.
pub fn trusting(cert: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the server is built with")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    config.with_root_certificates(roots).with_no_client_auth()
}

/// The whole answer, as a client that trusts only `cert` gets it.
pub fn https(server: &Server, cert: &str, request: &str) -> io::Result<String> {
    let config = trusting(cert);
    let client = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(client, TcpStream::connect(&server.address)?);
    stream.write_all(&server.ask(request).header("Connection: close").bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).map(|_| answer)
}

#[test]
fn https_is_served_and_plain_http_is_not() {
    let server = launch(FIRST).start();
    assert!(server.request("PUT /v1/keys/a").try_send().is_err());
    let answer = https(&server, FIRST[0], "PUT /v1/keys/a | =secret").unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(https(&server, FIRST[0], "GET /v1/keys/a").unwrap().ends_with("\r\n\r\nsecret"));
}

#[test]
fn the_clients_trust_the_certificate_that_they_are_given_and_no_other() {
    let server = launch(FIRST).start();
    fs::write(server.launch.path("other"), SECOND[0]).unwrap();
    let url = server.url().replace("http://127.0.0.1", "https://localhost");
    for (program, work) in [("kvctl", &["put", "a", "b"][..]), ("kvbench", &["--writes", "2"])] {
        for (trusted, code) in [(Some("cert"), 0), (Some("other"), 3), (None, 3)] {
            let mut command = Command::new(binary(program));
            command.env_clear().current_dir(server.launch.path("")).args(work);
            command.args(["--server", &url]).args(trusted.iter().flat_map(|it| ["--ca-cert", it]));
            let output = command.output().unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(code), "{program} with {trusted:?}: {errors}");
            assert_eq!(errors.contains("certificate"), code != 0, "{errors}");
        }
    }
}

#[test]
fn sighup_loads_a_new_certificate_but_not_a_bad_one() {
    let server = launch(FIRST).start();
    install(&server.launch, [SECOND[0], FIRST[1]]);
    server.signal(Signal::HUP);
    eventually("it says so", || server.log().contains("certificate not reloaded"));
    https(&server, FIRST[0], "GET /healthz").unwrap();

    install(&server.launch, SECOND);
    server.signal(Signal::HUP);
    eventually("the new one is served", || https(&server, SECOND[0], "GET /healthz").is_ok());
    https(&server, FIRST[0], "GET /healthz").unwrap_err();
}

#[test]
fn a_certificate_that_is_out_of_date_replaces_no_good_one() {
    let expired = [include_str!("../fixtures/second-expired.crt"), SECOND[1]];
    let future = [include_str!("../fixtures/second-not-valid-yet.crt"), SECOND[1]];
    let server = launch(expired).start();
    eventually("the start warns", || server.log().contains("serving a certificate that is out"));
    let expires_at = |seconds: u64| {
        let metrics = https(&server, FIRST[0], "GET /metrics").unwrap_or_default();
        metrics.contains(&format!("\nkv_certificate_expiry_timestamp_seconds {seconds}\n"))
    };
    let end_of_9999 = 253_402_300_799;
    install(&server.launch, FIRST);
    server.signal(Signal::HUP);
    eventually("the good one is served", || expires_at(end_of_9999));

    for (files, words) in [(expired, "has expired"), (future, "is not valid yet")] {
        install(&server.launch, files);
        server.signal(Signal::HUP);
        let says_why = |line: &str| line.contains("not reloaded") && line.contains(words);
        eventually("it says why", || server.log().lines().any(says_why));
        assert!(expires_at(end_of_9999));
    }
}

#[test]
fn files_saved_on_windows_or_indented_read_the_same() {
    let [cert, key] = FIRST.map(|text| format!("\u{feff}  {}", text.replace('\n', " \r\n  ")));
    https(&launch([&cert, &key]).start(), FIRST[0], "GET /healthz").unwrap();
}

#[test]
fn files_that_cannot_be_used_stop_the_start_and_are_named() {
    for (files, words) in [
        ([FIRST[1], FIRST[1]], "\"cert\" holds no certificate"),
        ([FIRST[0], FIRST[0]], "\"key\" holds no unencrypted private key"),
        ([FIRST[0], SECOND[1]], "cannot use the certificate in \"cert\" with the key in \"key\""),
        ([include_str!("../fixtures/first-version-1.crt"), FIRST[1]], "is X.509 version 1"),
        ([FIRST[0], include_str!("../fixtures/p521.key")], "(not P-521)"),
    ] {
        let (code, message) = launch(files).refusal("127.0.0.1:0");
        assert!(code == 1 && message.contains(words), "{message}");
        assert_eq!(
            message.contains("openssl req"),
            ["X.509", "P-521"].iter().any(|it| words.contains(it)),
            "{message}"
        );
    }
}

/// A server that takes the certificate `ada`, whose key is `ada-key`.
fn launch_with_client_ca() -> Launch {
    let launch = launch(FIRST).flags(&["--tls-client-ca", "ca"]);
    fs::write(launch.path("ca"), include_str!("../fixtures/clients-ca.crt")).unwrap();
    fs::write(launch.path("ada"), include_str!("../fixtures/second-client-ada.crt")).unwrap();
    fs::write(launch.path("ada-key"), SECOND[1]).unwrap();
    launch
}

/// All that it prints.
fn kvctl(server: &Server, words: &str) -> String {
    let url = server.url().replace("http://127.0.0.1", "https://localhost");
    let mut command = Command::new(binary("kvctl"));
    command.env_clear().current_dir(server.launch.path("")).args(words.split(' '));
    let output = command.args(["--server", &url, "--ca-cert", "cert", "--no-retry"]).output();
    let output = output.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn expect_kvctl(server: &Server, cases: &[(&str, &str)]) {
    for (words, expected) in cases {
        let printed = kvctl(server, words);
        assert!(printed.contains(expected), "kvctl {words}: {printed}");
    }
}

#[test]
fn without_tokens_a_client_certificate_is_required_and_grants_everything() {
    let server = launch_with_client_ca().start();
    kvctl(&server, "put jobs/a secret --cert ada --key ada-key");
    expect_kvctl(
        &server,
        &[
            ("get jobs/a --cert ada --key ada-key", "secret"),
            ("claim jobs/ --cert ada --cert-key ada-key", "jobs/a"),
            ("get jobs/a", "needs a client certificate"),
            ("get jobs/a --token ada", "needs a client certificate"),
            ("get jobs/a --cert ada --key key", "made for another key"),
            ("get jobs/a --cert ada", "unencrypted private key"),
            ("get jobs/a --key ada-key", "pass --cert too"),
            ("get jobs/a --cert cert --key key", "does not accept the client certificate"),
        ],
    );
    assert!(https(&server, FIRST[0], "GET /healthz").unwrap().starts_with("HTTP/1.1 200"));
    assert!(https(&server, FIRST[0], "GET /metrics").unwrap().starts_with("HTTP/1.1 403"));

    fs::write(server.launch.path("ca"), FIRST[0]).unwrap();
    server.signal(Signal::HUP);
    eventually("the authority is replaced", || {
        kvctl(&server, "get jobs/a --cert ada --key ada-key").contains("does not accept")
    });
}

#[test]
fn a_client_certificate_stands_for_the_tokens_of_its_name() {
    let tokens = "ada: one write a/\nada: two read b/\nroot admin";
    let server = launch_with_client_ca().tokens(tokens).start();
    let as_ada = |words| kvctl(&server, &format!("{words} --cert ada --key ada-key"));
    as_ada("put a/1 x");
    as_ada("put b/1 theirs --token root");
    assert!(as_ada("history a/1").contains("ada"));
    assert!(as_ada("get b/1").contains("theirs"));
    assert!(as_ada("put b/1 x").contains("no grant to write"));
    expect_kvctl(&server, &[("get a/1 --token ada", "not in the server's tokens file")]);

    fs::write(server.launch.path("tokens"), "root admin").unwrap();
    server.signal(Signal::HUP);
    eventually("it is revoked", || as_ada("get a/1").contains("has the common name"));
}

#[test]
fn a_client_authority_must_be_usable_and_excludes_anonymous_access() {
    let launch = launch_with_client_ca().flags(&["--allow-anonymous"]);
    assert!(launch.refusal("127.0.0.1:0").1.contains("contradict"));
    let launch = launch_with_client_ca();
    fs::write(launch.path("ca"), FIRST[1]).unwrap();
    assert!(launch.refusal("127.0.0.1:0").1.contains("\"ca\" holds no certificate"));
}

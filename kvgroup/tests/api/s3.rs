//! What only a real S3 server can show. `.ci/minio` starts one, and runs these.

use std::env;
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::archive::{await_shipping, refused, status};
use crate::harness::relay::{self, Route};
use crate::harness::{Archive, Server, eventually};

const WRONG_SECRET: &str = "not-the-secret";
const FIRST_FENCE: &str = "log/00000000000000000001";
const FIRST_WRITE: &str = "log/00000000000000000002";

fn set(archive: &mut Archive, name: &str, value: &str) {
    archive.variables.push((name.to_owned(), value.to_owned()));
}

/// The status with which the bucket answers curl.
fn ask_for(archive: &Archive, object: &str) -> String {
    let script = r#"curl -sI -o /dev/null -w '%{http_code}' --cacert "$SSL_CERT_FILE" \
        --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
        -H "x-amz-security-token: $AWS_SESSION_TOKEN" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        "$AWS_ENDPOINT_URL/${0#s3://}""#;
    let output =
        Command::new("sh").args(["-c", script, &format!("{}/{object}", archive.url)]).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_no_secret(text: &str) {
    let real = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| env::var(name).unwrap());
    for secret in [&real[0], &real[1], WRONG_SECRET] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
#[ignore = "needs MinIO; .ci/minio runs it"]
fn a_first_start_that_cannot_use_the_bucket_stops_with_the_cause() {
    let endpoint = env::var("AWS_ENDPOINT_URL").unwrap();
    let closed =
        format!("https://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let not_s3 = Server::start();
    let stranger = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/first.crt");
    // The setting, its wrong value, the exit codes of the server and of kvctl, and the cause.
    for (name, value, codes, cause) in [
        ("AWS_SECRET_ACCESS_KEY", WRONG_SECRET, [1, 3], "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "nobody", [1, 3], "InvalidAccessKeyId"),
        ("AWS_SESSION_TOKEN", WRONG_SECRET, [1, 3], "InvalidTokenId"),
        ("AWS_SECRET_ACCESS_KEY", "", [2, 2], "Missing SecretAccessKey"),
        ("AWS_REGION", "eu-west-1", [1, 3], "the region is wrong"),
        ("AWS_ENDPOINT_URL", &closed, [1, 3], &format!("at {closed}: Connection refused")),
        ("AWS_ENDPOINT_URL", &not_s3.url(), [1, 3], "404 Not Found"),
        ("AWS_ENDPOINT_URL", &endpoint.replace("https:", "http:"), [1, 3], "at http://127.0.0.1"),
        ("AWS_ENDPOINT_URL", &endpoint.replace("https://", ""), [2, 2], "must be an address"),
        ("SSL_CERT_FILE", stranger, [1, 3], "UnknownIssuer"),
        ("SSL_CERT_FILE", "/dev/null", [2, 2], "cannot set up TLS"),
        ("AWS_CA_BUNDLE", stranger, [1, 3], "UnknownIssuer"),
        ("url", "s3://missing/kv", [1, 3], "NoSuchBucket"),
        ("url", "s3://forbidden/kv", [1, 3], "AccessDenied"),
        ("url", &format!("s3://id:{WRONG_SECRET}@bucket/kv"), [2, 2], "s3://bucket/prefix"),
        ("url", &format!("{endpoint}/bucket/kv"), [2, 2], "goes in AWS_ENDPOINT_URL"),
    ] {
        let mut archive = Archive::bucket();
        match name {
            "url" => archive.url = value.to_owned(),
            _ => set(&mut archive, name, value),
        }
        let launch = archive.launch(&[]);
        assert_no_secret(&refused(&launch, codes[0], cause));
        assert!(!launch.path("data").exists());
        let said = archive.kvctl(codes[1], &format!("archive status {}", archive.url));
        assert!(said.contains(cause), "{said}");
        assert_no_secret(&said);
    }
}

#[test]
#[ignore = "needs MinIO; .ci/minio runs it"]
fn an_outage_ends_by_itself_and_a_lost_answer_fences_nobody() {
    for flag in ["--archive-wait", "--archive-every=20ms"] {
        let mut archive = Archive::bucket();
        let target = Some(env::var("AWS_ENDPOINT_URL").unwrap().replace("https://", ""));
        let route = Arc::new(Mutex::new(Route { target: target.clone(), ..Route::default() }));
        let relay = relay::start(route.clone()).replace("http:", "https:");
        set(&mut archive, "AWS_ENDPOINT_URL", &relay);
        let mut server = archive.launch(&[flag]).start();
        let put = |key: &str| server.request(&format!("PUT /v1/keys/{key}")).send().status;

        // An upload on an open connection arrives, and nothing comes back.
        route.lock().unwrap().answers_to_lose = usize::MAX;
        assert_eq!(put("during"), if flag == "--archive-wait" { 503 } else { 201 });
        eventually("the error shows", || status(&server)["archive"]["error"].is_string());
        assert_no_secret(&status(&server).to_string());
        route.lock().unwrap().answers_to_lose = 0;
        eventually("it takes writes", || put("after") < 300);
        await_shipping(&server);
        eventually("the error is gone", || status(&server)["archive"]["error"].is_null());

        let keys = server.request("GET /v1/keys").send().json()["keys"].take();
        assert!(server.stop().success());
        assert_no_secret(&server.log());
        let successor = archive.launch(&["--archive-restore"]).start();
        assert_eq!(successor.request("GET /v1/keys").send().json()["keys"], keys);
    }
}

/// A list that ended with its first page would give a store that is silently short.
#[test]
#[ignore = "needs MinIO; .ci/minio runs it"]
fn the_end_of_the_log_is_found_past_the_first_page_of_a_list() {
    const WRITES: u64 = 1100;
    let archive = Archive::bucket();
    let mut old = archive.launch(&["--archive-wait"]).start();
    for key in 0..WRITES {
        old.request(&format!("PUT /v1/keys/{key}")).send().is(201);
    }
    old.stop();
    let verify = format!("archive verify {} --json", archive.url);
    let verified: Value = archive.kvctl(0, &verify).parse().unwrap();
    // A second snapshot would have let the list start later.
    assert!(
        verified["objects"].as_u64() > Some(WRITES) && verified["snapshots"] == 1,
        "{verified}"
    );
    assert_eq!(status(&archive.launch(&["--archive-restore"]).start())["keys"], WRITES);
}

/// The bucket has versioning, so each delete leaves a marker.
#[test]
#[ignore = "needs MinIO; .ci/minio runs it"]
fn retention_deletes_and_what_is_left_can_be_restored() {
    let archive = Archive::bucket();
    let mut old = archive.launch(&["--archive-wait", "--archive-keep", "1s"]).start();
    old.play("PUT /v1/keys/first | =kept => 201");
    eventually("retention has deleted the first write", || {
        assert!(old.request("PUT /v1/keys/later").send().status < 300);
        ask_for(&archive, FIRST_WRITE) == "404"
    });
    assert_eq!(ask_for(&archive, FIRST_FENCE), "200");
    old.stop();
    assert!(!old.log().contains("the archive failed"), "{}", old.log());
    archive.launch(&["--archive-restore"]).start().play("GET /v1/keys/first => 200 | =kept");
}

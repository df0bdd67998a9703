//! How the console is served. What it does in a browser is tested in `kvgroup/console/tests`.

use std::fs;

use crate::harness::Launch;

#[test]
fn the_root_is_the_console_to_a_browser_and_a_few_lines_to_others() {
    Launch::new("kvgroup").tokens("t admin").start().play(
        "
        GET /                                    => 200 | ~curl -X PUT | ~/openapi.json
            | Content-Type: text/plain; charset=utf-8
        GET / | Accept: */*                      => 200 | ~curl -X PUT
        GET / | Accept: text/html,*/*;q=0.8      => 200 | ~<!doctype html>
            | Content-Type: text/html; charset=utf-8 | Cache-Control: no-store
        POST /                                   => 405 method-not-allowed
        GET /console/missing.js                  => 404 no-such-route
        GET /console/..%2Fpackage.json           => 404 no-such-route
        ",
    );
}

#[test]
fn every_file_of_the_page_is_served_under_the_policy_and_without_a_token() {
    let server = Launch::new("kvgroup").tokens("t admin").start();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/console/page")).unwrap() {
        let file = file.unwrap();
        let request = match file.file_name().to_str().unwrap() {
            "index.html" => "GET / | Accept: text/html".to_owned(),
            name => format!("GET /console/{name}"),
        };
        let answer = server.ask(&request).send().is(200);
        assert_eq!(answer.text(), fs::read_to_string(file.path()).unwrap(), "{request}");
        // With `nosniff`, a browser refuses a script or a style sheet of another type.
        let media_type = match file.path().extension().unwrap().to_str().unwrap() {
            "js" => "text/javascript".to_owned(),
            "svg" => "image/svg+xml".to_owned(),
            other => format!("text/{other}"),
        };
        assert!(answer.header("content-type").unwrap().starts_with(&media_type), "{request}");
        let policy = answer.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
    }
}

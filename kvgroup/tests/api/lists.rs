use serde_json::Value;

use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn a_list_is_in_byte_order_and_pages() {
    transcript(
        r#"
        GET /v1/keys           => 200 | {"keys":[],"next_after":null,"version":0}
        PUT /v1/keys/é | =1    => 201
        PUT /v1/keys/a | =22   => 201
        PUT /v1/keys/Z         => 201
        GET /v1/keys?limit=2   => 200 | Content-Type: application/json | {"keys":[
            {"key":"Z","version":3,"size":0,"time":"*"}, {"key":"a","version":2,"size":2,"time":"*"}],
            "next_after":"a","version":3}
        GET /v1/keys?after=a&limit=1
            => 200 | {"keys":[{"key":"é","version":1,"size":1,"time":"*"}],"next_after":null,"version":3}
        GET /v1/keys?prefix=a&after=A&values=true => 200
            | {"keys":[{"key":"a","version":2,"size":2,"value":"22","time":"*"}],"next_after":null,"version":3}
        GET /v1/keys?prefix=a&after=b  => 200 | ~"keys":[]
        GET /v1/keys?prefix=&after=&delimiter= => 200 | ~"key":"Z"
        GET /v1/keys?limit=ten         => 400 invalid-request | ~limit
        GET /v1/keys?values=yes        => 400 invalid-request | ~values
        "#,
    );
}

#[test]
fn limit_defaults_to_a_hundred_and_is_clamped() {
    let server = Server::start();
    server.fill("k", 1001, "");
    let huge = "limit=99999999999999999999";
    for (query, count) in [("", 100), ("limit=0", 1), ("limit=-5", 1), (huge, 1000)] {
        let page = server.request(&format!("GET /v1/keys?{query}")).send().json();
        assert_eq!(page["keys"].as_array().unwrap().len(), count, "{query}");
        assert_eq!(page["next_after"], format!("k{:06}", count - 1));
    }
}

#[test]
fn only_plain_text_is_a_json_string() {
    let server = Server::start();
    for (value, member) in [
        ("é\t\r\n\"".as_bytes(), r#""value":"é\t\r\n\"""#),
        (b"", r#""value":"""#),
        (b"\x1b[2J", r#""value_base64":"G1sySg==""#),
        (b"\x7f", r#""value_base64":"fw==""#),
        (b"\xff", r#""value_base64":"/w==""#),
    ] {
        server.request("PUT /v1/keys/a").body(value).send();
        server.play(&format!("GET /v1/keys?values=true => 200 | ~{member}"));
    }
}

#[test]
fn a_page_of_values_ends_once_it_holds_four_mebibytes() {
    let server = Server::start();
    for key in ["a", "b", "c"] {
        server.put_bytes(key, 2 << 20).is(201);
    }
    server.play(
        r#"GET /v1/keys?values=true => 200 | ~"next_after":"b"
           GET /v1/keys             => 200 | ~"next_after":null"#,
    );
}

#[test]
fn folded_prefixes_page_with_the_keys_and_none_repeats() {
    let server = Server::start();
    for key in ["d/", "d/a", "d/a/1", "d/a/2/x", "d/a0", "d/b/", "d/b/1", "d/c", "d//z", "e/1"] {
        server.put_bytes(key, 0).is(201);
    }
    for limit in 1..=8 {
        let (mut names, mut after) = (Vec::new(), Some(String::new()));
        while let Some(last) = after {
            let line = format!("GET /v1/keys?prefix=d/&delimiter=/&limit={limit}&after={last}");
            let page = server.request(&line).send().is(200).json();
            let keys = page["keys"].as_array().unwrap().iter().map(|key| &key["key"]);
            let items = keys.chain(page["prefixes"].as_array().unwrap());
            let mut items: Vec<_> = items.filter_map(Value::as_str).map(str::to_owned).collect();
            assert!(items.len() <= limit);
            items.sort();
            names.extend(items);
            after = page["next_after"].as_str().map(str::to_owned);
        }
        assert_eq!(names, ["d/", "d//", "d/a", "d/a/", "d/a0", "d/b/", "d/c"], "limit {limit}");
    }
}

#[test]
fn a_list_runs_backwards_and_usage_adds_up() {
    transcript(
        r#"
        PUT /v1/keys/p/a | =12      => 201
        PUT /v1/keys/p/b/1 | =1234  => 201
        PUT /v1/keys/p/b/2          => 201
        PUT /v1/keys/p/c/1          => 201
        PUT /v1/keys/q              => 201
        GET /v1/keys?prefix=p/&reverse=true&limit=1 => 200
            | {"keys":[{"key":"p/c/1","version":4,"size":0,"time":"*"}],"next_after":"p/c/1","version":5}
        GET /v1/keys?prefix=p/&reverse=true&after=p/c/&delimiter=/ => 200 | {"keys":[
            {"key":"p/a","version":1,"size":2,"time":"*"}],"prefixes":["p/b/"],"next_after":null,"version":5}
        GET /v1/usage => 200 | {"keys":5,"bytes":25,"claimed":0,"delayed":0,"oldest":"*",
            "newest":"*","prefixes":[],"next_after":null}
        GET /v1/usage?prefix=p/&delimiter=/&limit=1 => 200 | ~{"keys":3,"bytes":19,
            | ~"prefixes":[{"prefix":"p/b/","keys":2,"bytes":14, | ~}],"next_after":"p/b/"}
        GET /v1/usage?prefix=p/&delimiter=/&after=p/b/ => 200 | ~{"keys":1,"bytes":5,
            | ~"prefixes":[{"prefix":"p/c/","keys":1,"bytes":5, | ~}],"next_after":null}
        "#,
    );
}

#[test]
fn usage_tells_a_queues_backlog_and_its_ends() {
    Server::start().play(
        r#"
        GET /v1/usage => 200
            | {"keys":0,"bytes":0,"claimed":0,"delayed":0,"prefixes":[],"next_after":null}
        PUT /v1/keys/q/a => 201
        PUT /v1/keys/q/b => 201
        POST /v1/keys/r/?delay=1h => 201
        POST /v1/claim?prefix=q/&for=1h => 200
        GET /v1/usage?delimiter=/&limit=1 => 200 | {"keys":2,"bytes":6,"claimed":1,"delayed":0,
            "oldest":{"key":"q/b","version":2,"time":"*"}, "newest":"*", "next_after":"q/",
            "prefixes":[{"prefix":"q/","keys":2,"bytes":6,"claimed":1,"delayed":0,
            "oldest":"*", "newest":{"key":"q/a","version":4,"time":"*"}}]}
        GET /v1/usage?prefix=r/ => 200 | ~"claimed":0,"delayed":1,
        "#,
    );
}

//! The rules that keep the document fit for generators. `.ci/clients` runs two of them.

use serde_json::{Value, json};

use crate::harness::Server;

/// Every object in `value`, with its JSON pointer.
fn objects(value: &Value, place: String) -> Vec<(String, &Value)> {
    let inner: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(name, it)| (name.clone(), it)).collect(),
        Value::Array(items) => (0..).map(|it: u32| it.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let inner = inner.into_iter().flat_map(|(name, it)| objects(it, format!("{place}/{name}")));
    value.is_object().then(|| (place.clone(), value)).into_iter().chain(inner).collect()
}

#[test]
fn every_schema_is_flat_and_named() {
    let document = Server::start().request("GET /openapi.json").send().is(200).json();
    for (place, object) in objects(&document, String::new()) {
        for keyword in ["anyOf", "allOf", "const"] {
            assert!(object.get(keyword).is_none(), "{place} has {keyword}");
        }
        assert!(!object["schema"].is_boolean() && !object["items"].is_boolean(), "{place}");
        if let Some(union) = object.get("oneOf") {
            assert_eq!(*union, json!([{"$ref": union[0]["$ref"]}, {"type": "null"}]), "{place}");
        }
        if object.get("properties").or(object.get("enum")).is_some() {
            assert_eq!(place.rsplit_once('/').unwrap().0, "/components/schemas", "{place}");
        }
        if let Some(target) = object["$ref"].as_str() {
            assert!(document.pointer(&target[1..]).is_some(), "{place} refers to {target}");
        }
    }
}

#[test]
fn the_schemas_have_every_op_and_every_member_of_a_result() {
    let server = Server::start();
    let document = server.request("GET /openapi.json").send().json();
    let schemas = &document["components"]["schemas"];

    // The refusal of an unknown op lists those that there are.
    let refusal = server.transact([json!({"op": "?"})]).is(400).text();
    let kinds: Vec<_> =
        refusal.split_once("one of").unwrap().1.split('`').skip(1).step_by(2).collect();
    assert_eq!(schemas["OpKind"]["enum"], json!(kinds));

    // So does the refusal of an unknown member.
    let refusal = server.transact([json!({"?": 0})]).is(400).text();
    for name in refusal.split_once("one of").unwrap().1.split('`').skip(1).step_by(2) {
        assert!(schemas["TxnOp"]["properties"][name].is_object(), "{name}");
    }

    let answer = server.transact([
        json!({"op": "put", "key": "a", "value_base64": "AA==", "ttl": "1h"}),
        json!({"op": "get", "key": "a"}),
        json!({"op": "add", "key": "n", "by": 1}),
        json!({"op": "delete", "key": "a"}),
    ]);
    for result in answer.is(200).json()["results"].as_array().unwrap() {
        for name in result.as_object().unwrap().keys() {
            assert!(schemas["OpResult"]["properties"][name]["description"].is_string(), "{name}");
        }
    }
}

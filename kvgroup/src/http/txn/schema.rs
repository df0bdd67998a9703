//! The JSON Schemas of a transaction, for the OpenAPI document.

use kv::Version;
use kv::wire::{MAX_TTL, MAX_TXN_ITEMS};
use serde_json::{Value, json};

/// Each op, and the members that it takes.
const OPS: [(&str, &str); 8] = [
    ("put", "key, value or value_base64, optional ttl or lease"),
    ("delete", "key"),
    ("delete_prefix", "prefix"),
    ("get", "key"),
    ("add", "key, by, optional min, max and ttl"),
    ("touch", "key, ttl"),
    ("append", "log, seqno, value or value_base64"),
    ("push", "prefix, value or value_base64, optional ttl or lease, optional delay"),
];

/// The schemas by name. One object has the members of all kinds of op.
pub(in crate::http) fn schemas() -> [(&'static str, Value); 4] {
    let reference = |name| json!({"$ref": format!("#/components/schemas/{name}")});
    let list = |name| json!({"type": "array", "maxItems": MAX_TXN_ITEMS, "items": reference(name)});
    let (key, text) = (reference("Key"), json!({"type": "string"}));
    let number = json!({"type": "integer", "minimum": 0, "maximum": Version::MAX.get()});
    let signed = json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX});
    let base64 = json!({
        "type": "string", "contentEncoding": "base64",
        "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$",
    });
    let ttl = json!({
        "description": "A duration such as 30s, or a number of seconds; null for no expiry.",
        "type": ["string", "number", "null"], "minimum": 1e-9, "maximum": MAX_TTL.as_secs(),
    });
    let delay = json!({
        "description": "A duration such as 30s, or a number of seconds.",
        "type": ["string", "number"], "minimum": 0, "maximum": MAX_TTL.as_secs(),
    });
    let takes = OPS.map(|(op, members)| format!("- {op:?}: {members}")).join("\n");
    let txn = json!({
        "description": "Ops that run in order, if all the checks hold.",
        "type": "object", "additionalProperties": false,
        "properties": {"checks": list("TxnCheck"), "ops": list("TxnOp")},
    });
    let check = json!({
        "description": "A condition on `key` or `key_base64`. It has one of: version, exists, value, value_base64.",
        "type": "object", "additionalProperties": false,
        "properties": {
            "key": key, "key_base64": base64, "version": number, "exists": {"type": "boolean"}, "value": text,
            "value_base64": base64,
        },
    });
    let op = json!({
        "description": format!("One step. `key_base64` may stand for `key`. The other members depend on `op`:\n{takes}"),
        "type": "object", "required": ["op"], "additionalProperties": false,
        "properties": {
            "op": reference("OpKind"), "key": key, "key_base64": base64,
            "prefix": reference("Prefix"), "log": key,
            "seqno": number, "value": text, "value_base64": base64, "ttl": ttl, "lease": number,
            "by": signed, "min": signed, "max": signed, "delay": delay,
        },
    });
    let kind = json!({"type": "string", "enum": OPS.map(|(op, _)| op)});
    [("Txn", txn), ("TxnCheck", check), ("TxnOp", op), ("OpKind", kind)]
}

//! Which members each op and check takes. Both validation and the OpenAPI schema read this.

use kv::Version;
use serde_json::{Map, Value, json};

use kv::wire::{MAX_TTL, MAX_TXN_ITEMS, OpKind};

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) required: &'static [&'static str],
    /// It takes exactly one of these, if there are any.
    pub(super) one_of: &'static [&'static str],
    pub(super) optional: &'static [&'static str],
}

const VALUE: &[&str] = &["value", "value_base64"];
const LIFETIME: &[&str] = &["ttl", "lease"];
const KEY: Shape = Shape { required: &["key"], one_of: &[], optional: &[] };

/// Besides its `key`.
pub(super) const CHECK: Shape =
    Shape { required: &[], one_of: &["version", "exists", "value", "value_base64"], optional: &[] };

/// Besides its `op`.
pub(super) fn of_op(kind: OpKind) -> Shape {
    match kind {
        OpKind::Put => Shape { one_of: VALUE, optional: LIFETIME, ..KEY },
        OpKind::Push => Shape { required: &["prefix"], one_of: VALUE, optional: LIFETIME },
        OpKind::Delete | OpKind::Get => KEY,
        OpKind::DeletePrefix => Shape { required: &["prefix"], ..KEY },
        OpKind::Add => Shape { required: &["key", "by"], optional: &["min", "max", "ttl"], ..KEY },
        OpKind::Touch => Shape { required: &["key", "ttl"], ..KEY },
        OpKind::Append => Shape { required: &["log", "seqno"], one_of: VALUE, ..KEY },
    }
}

impl Shape {
    /// Says what is wrong with an object that has these members.
    pub(super) fn check(
        self,
        members: impl Iterator<Item = &'static str> + Clone,
    ) -> Result<(), String> {
        let takes = |name: &&str| {
            [self.required, self.one_of, self.optional].iter().any(|it| it.contains(name))
        };
        if let Some(extra) = members.clone().find(|name| !takes(name)) {
            return Err(format!("this op takes no {extra}"));
        }
        if let Some(missing) =
            self.required.iter().find(|name| !members.clone().any(|it| it == **name))
        {
            return Err(format!("{missing} is missing"));
        }
        if !self.one_of.is_empty() && members.filter(|name| self.one_of.contains(name)).count() != 1
        {
            return Err(format!("it needs exactly one of {}", self.one_of.join(", ")));
        }
        Ok(())
    }

    fn members(self) -> Vec<&'static str> {
        [self.required, self.one_of, self.optional].concat()
    }

    /// Such as `key, value or value_base64, optional ttl`.
    fn in_words(self) -> String {
        let required = self.required.iter().map(|name| name.to_string());
        let choice = (!self.one_of.is_empty()).then(|| self.one_of.join(" or "));
        let optional = self.optional.iter().map(|name| format!("optional {name}"));
        required.chain(choice).chain(optional).collect::<Vec<_>>().join(", ")
    }
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn member(name: &str) -> Value {
    match name {
        "key" | "log" => reference("Key"),
        "prefix" => reference("Prefix"),
        "op" => reference("OpKind"),
        "version" | "seqno" | "lease" => {
            json!({"type": "integer", "minimum": 0, "maximum": Version::MAX.get()})
        }
        "by" | "min" | "max" => {
            json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX})
        }
        "exists" => json!({"type": "boolean"}),
        "ttl" => json!({
            "description": "A duration such as 30s, or a number of seconds; null for no expiry.",
            "type": ["string", "number", "null"], "minimum": 1e-9, "maximum": MAX_TTL.as_secs(),
        }),
        "value_base64" => json!({
            "type": "string", "contentEncoding": "base64",
            "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$",
        }),
        _ => json!({"type": "string"}),
    }
}

/// The JSON Schemas of a transaction, by name. One object has the members of all kinds of op.
pub(in crate::http) fn schemas() -> [(&'static str, Value); 4] {
    use OpKind::*;
    let kinds = [Put, Delete, DeletePrefix, Get, Add, Touch, Append, Push];
    let object = |about: String, first: &str, others: Vec<&str>| {
        let members = others.into_iter().chain([first]).map(|it| (it.to_owned(), member(it)));
        json!({"description": about, "type": "object", "properties": Map::from_iter(members),
               "required": [first], "additionalProperties": false})
    };
    let takes = kinds.map(|kind| format!("- {}: {}", json!(kind), of_op(kind).in_words()));
    let about_op = format!("One step. Its other members depend on `op`:\n{}", takes.join("\n"));
    let about_check = format!("A condition on a key. It has one of: {}.", CHECK.one_of.join(", "));
    let list = |name| json!({"type": "array", "maxItems": MAX_TXN_ITEMS, "items": reference(name)});
    let txn = json!({
        "description": "Ops that run in order, if all the checks hold.",
        "type": "object",
        "properties": {"checks": list("TxnCheck"), "ops": list("TxnOp")},
        "additionalProperties": false,
    });
    [
        ("Txn", txn),
        ("TxnCheck", object(about_check, "key", CHECK.members())),
        ("TxnOp", object(about_op, "op", kinds.map(|kind| of_op(kind).members()).concat())),
        ("OpKind", json!({"type": "string", "enum": kinds})),
    ]
}

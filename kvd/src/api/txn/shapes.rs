//! Which members each op and check takes. Both validation and the OpenAPI schema read this.

use kv::Version;
use serde_json::{Map, Value, json};

use crate::wire::{MAX_TTL, MAX_TXN_ITEMS, OpKind};

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) required: &'static [&'static str],
    /// It takes exactly one of these, if there are any.
    pub(super) one_of: &'static [&'static str],
    pub(super) optional: &'static [&'static str],
}

const VALUE: &[&str] = &["value", "value_base64"];
const KEY: Shape = Shape { required: &["key"], one_of: &[], optional: &[] };

/// Besides its `key`.
pub(super) const CHECK: Shape =
    Shape { required: &[], one_of: &["version", "exists", "value", "value_base64"], optional: &[] };

/// Besides its `op`.
pub(super) fn of_op(kind: OpKind) -> Shape {
    match kind {
        OpKind::Put => Shape { one_of: VALUE, optional: &["ttl"], ..KEY },
        OpKind::Push => Shape { required: &["prefix"], one_of: VALUE, optional: &["ttl"] },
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

    /// A schema for each choice of `one_of`, with the member `first` before the shape's own.
    fn schemas(self, first: (&'static str, Value)) -> Vec<Value> {
        let choices =
            if self.one_of.is_empty() { vec![&[][..]] } else { self.one_of.chunks(1).collect() };
        let schema = |choice: &[&'static str]| {
            let required = [self.required, choice].concat();
            let members = required.iter().chain(self.optional);
            let mut properties: Map<_, _> =
                members.map(|it| (it.to_string(), member(it))).collect();
            properties.insert(first.0.to_owned(), first.1.clone());
            let required = [&[first.0], &required[..]].concat();
            json!({"type": "object", "properties": properties, "required": required,
                   "additionalProperties": false})
        };
        choices.into_iter().map(schema).collect()
    }
}

fn member(name: &str) -> Value {
    let reference = |name| json!({"$ref": format!("#/components/schemas/{name}")});
    match name {
        "key" | "log" => reference("Key"),
        "prefix" => json!({"allOf": [reference("Prefix")], "type": "string", "minLength": 1}),
        "version" | "seqno" => {
            json!({"type": "integer", "minimum": 0, "maximum": Version::MAX.get()})
        }
        "by" | "min" | "max" => {
            json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX})
        }
        "exists" => json!({"type": "boolean"}),
        "ttl" => json!({"anyOf": [
            reference("Duration"),
            {"type": "number", "minimum": 1e-9, "maximum": MAX_TTL.as_secs(), "description": "Seconds."},
            {"type": "null"},
        ]}),
        "value_base64" => json!({
            "type": "string", "contentEncoding": "base64",
            "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$",
        }),
        _ => json!({"type": "string"}),
    }
}

/// The JSON Schema of a transaction.
pub(in crate::api) fn schema() -> Value {
    use OpKind::*;
    let ops = [Put, Delete, DeletePrefix, Get, Add, Touch, Append];
    let ops = ops.map(|kind| of_op(kind).schemas(("op", json!({"const": kind})))).concat();
    let list =
        |items| json!({"type": "array", "maxItems": MAX_TXN_ITEMS, "items": {"oneOf": items}});
    json!({
        "type": "object",
        "properties": {"checks": list(CHECK.schemas(("key", member("key")))), "ops": list(ops)},
        "additionalProperties": false,
    })
}

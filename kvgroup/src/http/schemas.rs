//! The named schemas of the OpenAPI document, in the form that generators of clients can use.
//!
//! Derived schemas mirror Rust's enums as unions, of which generators make nameless classes, or
//! nothing. So each union is flattened: one of objects becomes a single object whose members are
//! optional, and one of constants becomes an `enum`. Only "this or null" remains. That says less
//! than the server enforces, and the descriptions make up for it.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::txn;

const PATH: &str = "#/components/schemas/";

pub(super) fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    settings.with(|it| it.definitions_path = PATH.into()).into_generator()
}

/// All that `generator` has met, and those that requests refer to.
pub(super) fn named(mut generator: SchemaGenerator) -> Value {
    let derived = generator.take_definitions(true);
    let mut all = derived.clone();
    for schema in all.values_mut().filter_map(|it| it.try_into().ok()) {
        flatten(schema, &derived);
    }
    all.extend(txn::schemas().map(|(name, schema)| (name.to_owned(), schema)));

    let mut all = Value::from(all);
    // Later releases add problems, and a client must still be able to read them.
    all["ProblemKind"] = json!({
        "description": "What went wrong. There may be more than these examples.",
        "type": "string", "examples": all["ProblemKind"]["enum"],
    });
    let printable = r"[^\u0000-\u001f\u007f-\u009f]";
    all["Prefix"] =
        json!({"type": "string", "maxLength": 1024, "pattern": format!("^{printable}*$")});
    all["Key"] = json!({
        "description": "1 to 1,024 bytes of UTF-8, with no control character and no . or .. segment.",
        "type": "string", "minLength": 1, "maxLength": 1024, "pattern": format!("^{printable}+$"),
        "not": {"pattern": r"(^|/)\.\.?(/|$)"},
    });
    all["Duration"] = json!({
        "description": "A number with a unit (ms, s, m, h or d), or a bare number of seconds.",
        "type": "string", "pattern": r"^ *[0-9.]", "examples": ["500ms"],
    });
    all
}

fn flatten(schema: &mut Schema, derived: &Map<String, Value>) {
    transform_subschemas(&mut |inner: &mut Schema| flatten(inner, derived), schema);
    let union = schema.remove("anyOf").or_else(|| schema.remove("oneOf"));
    let Some(Value::Array(variants)) = union else { return };
    let constants = variants.iter().map(|it| it.get("const").cloned()).collect::<Option<Vec<_>>>();
    let (keyword, value) = match constants {
        Some(constants) => {
            schema.insert("type".to_owned(), json!("string"));
            ("enum", json!(constants))
        }
        None if variants.iter().any(|it| it["type"] == "null") => ("oneOf", json!(variants)),
        None => {
            schema.insert("type".to_owned(), json!("object"));
            let mut members = schema.remove("properties").unwrap_or_else(|| json!({}));
            variants.iter().for_each(|variant| add_members(&mut members, variant, derived));
            ("properties", members)
        }
    };
    schema.insert(keyword.to_owned(), value);
}

/// A member's description starts with its variant's, and gathers those of all that have it.
fn add_members(members: &mut Value, variant: &Value, derived: &Map<String, Value>) {
    let referred = variant["$ref"].as_str().and_then(|it| derived.get(it.strip_prefix(PATH)?));
    let mut object = Schema::try_from(referred.unwrap_or(variant).clone()).unwrap_or_default();
    flatten(&mut object, derived);
    for (name, member) in object.as_value()["properties"].as_object().into_iter().flatten() {
        let about = [&members[name], variant, member].map(|it| it["description"].as_str());
        let about = about.into_iter().flatten().collect::<Vec<_>>().join(" ");
        members[name] = member.clone();
        members[name]["description"] = json!(about);
    }
}

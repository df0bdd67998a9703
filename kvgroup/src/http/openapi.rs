//! The OpenAPI document, made from the table of routes and the wire types.

use axum::http::StatusCode;
use kv::Version;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::call::Rule;
use super::endpoint::{Content, Endpoint};
use super::request::ParamKind;
use super::routes::ROUTES;
use super::schemas;
use crate::service::Level;
use kv::wire::{ChangeEvent, Problem, Progress};

pub(super) fn document(needs_tokens: bool) -> Value {
    let mut schemas = schemas::generator();
    let mut paths = json!({});
    for route in ROUTES {
        for endpoint in route.endpoints {
            let mut operation = operation(route.path, endpoint, &mut schemas);
            if needs_tokens && !matches!(endpoint.rule, Rule::Open) {
                operation["security"] = json!([{"bearer": []}, {"basic": []}]);
            }
            // OpenAPI 3.1 has no place for other methods, but tools pass over an extension.
            let extension = if matches!(endpoint.method, "LOCK" | "UNLOCK") { "x-" } else { "" };
            paths[route.path][format!("{extension}{}", endpoint.method.to_lowercase())] = operation;
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "kvgroup",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A durable key-value server. Every GET also answers HEAD. Tokens are \
                            needed only if the server was started with --tokens.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas::named(schemas),
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "basic": {"type": "http", "scheme": "basic", "description": "The token is the password."},
            },
        },
    })
}

fn operation(path: &str, endpoint: &Endpoint, schemas: &mut SchemaGenerator) -> Value {
    let is_write = match endpoint.rule {
        Rule::Key(level) | Rule::Log(level) => level == Level::Write,
        Rule::State | Rule::Push | Rule::Claim | Rule::EachName => true,
        Rule::Lease => matches!(endpoint.id, "grantLease" | "revokeLease"),
        _ => false,
    };
    let mut responses = Map::new();
    let problem = schemas.subschema_for::<Problem>();
    let common: &[u16] = match endpoint.rule {
        Rule::Open => &[400, 403, 503],
        _ if is_write => &[400, 401, 403, 409, 422, 503, 507],
        _ => &[400, 401, 403, 503],
    };
    let statuses = common.iter().chain(endpoint.problems);
    for status in statuses.clone().chain(endpoint.answers.iter().map(|(status, _)| status)) {
        let reason = StatusCode::from_u16(*status).ok().and_then(|it| it.canonical_reason());
        let headers = answer_headers(endpoint, *status, is_write);
        responses.insert(status.to_string(), json!({"description": reason, "headers": headers}));
    }
    for status in statuses {
        responses[&status.to_string()]["content"]["application/problem+json"]["schema"] =
            json!(problem);
    }
    for (status, body) in endpoint.answers {
        if let Some((media_type, schema)) = content(*body, schemas) {
            responses[&status.to_string()]["content"][media_type] = schema;
        }
    }

    let mut operation = json!({
        "operationId": endpoint.id,
        "summary": endpoint.summary,
        "parameters": parameters(path, endpoint, is_write),
        "responses": responses,
    });
    if let Some((media_type, schema)) = content(endpoint.body, schemas) {
        let required = matches!(endpoint.body, Content::Json(_));
        operation["requestBody"] = json!({"required": required, "content": {media_type: schema}});
    }
    operation
}

fn content(body: Content, schemas: &mut SchemaGenerator) -> Option<(&'static str, Value)> {
    Some(match body {
        Content::None => return None,
        Content::Bytes => {
            ("application/octet-stream", json!({"schema": {"type": "string", "format": "binary"}}))
        }
        Content::Text(media_type) => (media_type, json!({"schema": {"type": "string"}})),
        Content::Json(schema) => ("application/json", json!({"schema": schema(schemas)})),
        Content::Events => {
            let events = json!({
                "change": schemas.subschema_for::<ChangeEvent>(),
                "progress": schemas.subschema_for::<Progress>(),
                "gone": schemas.subschema_for::<Problem>(),
            });
            ("text/event-stream", json!({"schema": {"type": "string"}, "x-events": events}))
        }
    })
}

fn parameters(path: &str, endpoint: &Endpoint, is_write: bool) -> Vec<Value> {
    let in_path = [
        ("key", ParamKind::Key, "The key. Slashes need no escape."),
        ("name", ParamKind::Key, "The log's name, with a slash written as %2F."),
        ("seqno", ParamKind::Number, "The head plus one, or 0 for a new log."),
        ("id", ParamKind::Number, "The lease's id."),
    ];
    let in_path = in_path.into_iter().filter(|(name, ..)| path.contains(&format!("{{{name}}}")));
    let in_path = in_path.map(|(name, kind, about)| ("path", name, true, schema_of(kind), about));
    let in_query = endpoint.params.iter().map(|param| {
        let required =
            matches!(param.kind, ParamKind::RequiredNumber | ParamKind::RequiredDuration);
        ("query", param.name, required, schema_of(param.kind), param.about)
    });

    let is_key = matches!(endpoint.rule, Rule::Key(_));
    let takes_tags = endpoint.rule.takes_tags();
    let text = json!({"type": "string"});
    let tag = r#"((W/)?"[!#-~\u0080-\u00ff]*"|[0-9]+)"#;
    let tags = format!(r"^( *\* *|[ ,]*{tag}( *,[ ,]*{tag})*[ ,]*)$");
    let tags = json!({"type": "string", "pattern": tags, "examples": ["\"7\""]});
    let visible = json!({"type": "string", "pattern": r#"^([!-~]{1,255}|"[!-~]{1,255}")$"#});
    let in_headers = [
        (takes_tags, "If-Match", tags.clone(), "Only if the key has one of these tags; * for any."),
        (
            takes_tags,
            "If-None-Match",
            tags,
            "Only if it has none of these tags; * if it is absent.",
        ),
        (is_key && !is_write, "Range", text.clone(), "One range of bytes."),
        (
            is_key && !is_write,
            "If-Range",
            text.clone(),
            "Ignore Range unless the key has this tag.",
        ),
        (
            matches!(endpoint.rule, Rule::Key(_) | Rule::Log(_) | Rule::State | Rule::Push),
            "Expect-Name",
            text,
            "The key or log name, percent-encoded. A path that gives another is refused.",
        ),
        (is_write, "Idempotency-Key", visible, "Makes the write safe to repeat for 24 hours."),
        (
            is_write,
            "Idempotency-Age",
            schema_of(ParamKind::Duration),
            "On a retry: how long ago the first attempt was sent.",
        ),
        (
            endpoint.id == "watch",
            "Last-Event-ID",
            schema_of(ParamKind::Number),
            "Overrides `after`.",
        ),
    ];
    let in_headers = in_headers.into_iter().filter(|(applies, ..)| *applies);
    let in_headers =
        in_headers.map(|(_, name, schema, about)| ("header", name, false, schema, about));

    let describe = |(place, name, required, schema, about): (&str, &str, bool, Value, &str)| json!({"in": place, "name": name, "required": required, "schema": schema, "description": about});
    in_path.chain(in_query).chain(in_headers).map(describe).collect()
}

fn schema_of(kind: ParamKind) -> Value {
    match kind {
        ParamKind::Key => json!({"$ref": "#/components/schemas/Key"}),
        ParamKind::Text => json!({"$ref": "#/components/schemas/Prefix"}),
        ParamKind::Moment => {
            json!({"type": ["integer", "string"], "examples": [41, "2030-01-31T12:00:00Z"]})
        }
        ParamKind::Duration | ParamKind::RequiredDuration => {
            json!({"$ref": "#/components/schemas/Duration"})
        }
        ParamKind::Number | ParamKind::RequiredNumber => {
            json!({"type": "integer", "minimum": 0, "maximum": Version::MAX.get()})
        }
        ParamKind::Limit => json!({"type": "integer", "default": 100}),
        ParamKind::Flag => json!({"type": "boolean", "default": false}),
    }
}

fn answer_headers(endpoint: &Endpoint, status: u16, is_write: bool) -> Map<String, Value> {
    let is_key = matches!(endpoint.rule, Rule::Key(_));
    let has_tag = match endpoint.rule {
        Rule::Key(_) => status == 412 || (status < 400 && endpoint.method != "DELETE"),
        Rule::Push => status == 201,
        Rule::Claim => status == 412,
        _ => false,
    };
    let is_named = status == 201 && matches!(endpoint.rule, Rule::Push | Rule::Lease);
    let headers = [
        (has_tag, "ETag", "The key's version, in quotes."),
        (is_key && !is_write && status < 400, "Written-At", "When it was written, in RFC 3339."),
        (is_key && !is_write && status < 400, "Written-By", "Its author's name, percent-encoded."),
        (is_key && !is_write && status < 400, "Expires-At", "The key's deadline, in RFC 3339."),
        (is_key && !is_write && status < 400, "Lease", "The lease that the key ends with."),
        (is_named, "Location", "The path of what was created."),
        (matches!(status, 206 | 416), "Content-Range", "The range, and the value's length."),
        (is_write && status < 300, "Idempotency-Replayed", "`true` on a remembered answer."),
        (status == 415, "Accept-Encoding", "`identity`: a body must not be compressed."),
        (status == 401, "WWW-Authenticate", "Bearer and Basic."),
        (status == 503, "Retry-After", "Seconds to wait, when the server is overloaded."),
    ];
    let describe = |(_, name, about): (_, &str, _)| {
        (name.to_owned(), json!({"description": about, "schema": {"type": "string"}}))
    };
    headers.into_iter().filter(|(applies, ..)| *applies).map(describe).collect()
}

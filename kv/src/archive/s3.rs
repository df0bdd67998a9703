//! What is particular to S3: a client from the `AWS_*` variables, and the meaning of its errors.
//!
//! `object_store` sorts errors by their HTTP status, which says too little for a bucket that decides
//! who owns the archive. A proxy's 404 does not mean that there is no fence, nor a 409 that a name is
//! taken. Its own retries are off, so that `storage` alone decides how long a request may take.

use std::collections::HashMap;
use std::error::Error as _;
use std::ffi::OsString;
use std::{fs, iter};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::{Certificate, ClientOptions, RetryConfig};
use reqwest::Url;

use super::error::{Error, Result};

/// Returns a client, and what its errors should add about where it goes and as whom.
pub(super) fn client(
    bucket: &str,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<(AmazonS3, String)> {
    if !is_plain_name(bucket) {
        // It is not quoted, since it may hold a secret.
        return Err(Error::Url(
            "write the archive as s3://bucket/prefix, with its keys in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY"
                .to_owned(),
        ));
    }
    let variables = HashMap::<String, String>::from_iter(variables.filter_map(|(name, value)| {
        // As everywhere, an empty variable is unset.
        let value = value.to_str().map(str::trim).filter(|value| !value.is_empty())?;
        Some((name.into_string().ok().filter(|it| it.starts_with("AWS_"))?, value.to_owned()))
    }));
    refuse_unsupported(bucket, &variables)?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // An endpoint is plain HTTP only if its own address says so.
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let options = with_authorities(options, &variables)?;
    // Deletes go one at a time, and not every service has the bulk request.
    let mut builder =
        AmazonS3Builder::new().with_client_options(options).with_disable_bulk_delete(true);
    for (name, value) in &variables {
        if let Ok(setting) = name.to_lowercase().parse() {
            let value = checked(setting, value)
                .map_err(|expected| Error::Url(format!("{name} must be {expected}")))?;
            builder = builder.with_config(setting, value);
        }
    }
    let note = note(&builder);
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    match builder.with_bucket_name(bucket).with_retry(no_retries).build() {
        Ok(client) => Ok((client, note)),
        Err(error) if error.to_string().contains("builder error") => Err(Error::Url(format!(
            "cannot set up TLS: {}; install the system's CA certificates, or name a PEM file in \
             SSL_CERT_FILE or AWS_CA_BUNDLE",
            cause_of(&error)
        ))),
        Err(error) => Err(Error::Url(format!("the AWS_* variables cannot be used: {error}"))),
    }
}

fn refuse_unsupported(bucket: &str, variables: &HashMap<String, String>) -> Result<()> {
    let is_off = |value: &String| matches!(&*value.to_lowercase(), "false" | "0" | "off" | "no");
    let refusal = if variables.contains_key("AWS_PROFILE") {
        "AWS_PROFILE is set, but profiles are not read; unset it, and give the keys in variables, \
         as `aws configure export-credentials --format env` prints them"
    } else if bucket.ends_with("--x-s3") || !variables.get("AWS_S3_EXPRESS").is_none_or(is_off) {
        "S3 Express cannot list from a name on, which the archive needs; use a general purpose \
         bucket, and unset AWS_S3_EXPRESS"
    } else {
        return Ok(());
    };
    Err(Error::Url(refusal.to_owned()))
}

/// A system without CA certificates will do if `AWS_CA_BUNDLE` has some, or no request uses TLS.
fn with_authorities(
    options: ClientOptions,
    variables: &HashMap<String, String>,
) -> Result<ClientOptions> {
    let Some(path) = variables.get("AWS_CA_BUNDLE") else {
        let endpoint = variables.get("AWS_ENDPOINT_URL_S3").or(variables.get("AWS_ENDPOINT_URL"));
        let is_plain = endpoint.is_some_and(|it| it.starts_with("http://"))
            && variables.contains_key("AWS_ACCESS_KEY_ID");
        return Ok(options.with_no_system_certificates(is_plain));
    };
    let unusable = |cause: String| Error::Url(format!("AWS_CA_BUNDLE {path:?}: {cause}"));
    let pem = fs::read(path).map_err(|cause| unusable(cause.to_string()))?;
    let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|it| !it.is_empty());
    let authorities = authorities.ok_or_else(|| unusable("it holds no PEM certificate".into()))?;
    let options = options.with_no_system_certificates(true);
    Ok(authorities.into_iter().fold(options, ClientOptions::with_root_certificate))
}

/// `object_store` panics on a value that does not fit in a URL or a header.
fn checked(setting: Setting, value: &str) -> Result<String, &'static str> {
    match setting {
        Setting::Endpoint | Setting::S3Endpoint => {
            let is_usable = |url: &Url| {
                matches!(url.scheme(), "http" | "https")
                    && !url.as_str().contains(['@', '?', '#', '"', '{', '}', '`'])
            };
            let url = Url::parse(value).ok().filter(is_usable);
            url.map(|url| url.as_str().trim_end_matches('/').to_owned())
                .ok_or("an address such as https://host:9000, with no keys in it")
        }
        Setting::Region | Setting::DefaultRegion if !is_plain_name(value) => {
            Err("a name such as us-east-1")
        }
        Setting::AccessKeyId | Setting::Token if !value.bytes().all(|it| it.is_ascii_graphic()) => {
            Err("one word of ASCII")
        }
        _ => Ok(value.to_owned()),
    }
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

fn note(builder: &AmazonS3Builder) -> String {
    let value = |setting| builder.get_config_value(&setting);
    let endpoint = value(Setting::S3Endpoint).or(value(Setting::Endpoint));
    let place = endpoint.map(|endpoint| format!(" at {endpoint}")).unwrap_or_default();
    match value(Setting::AccessKeyId) {
        Some(_) => place,
        None => place + " by this machine's role, since AWS_ACCESS_KEY_ID is not set",
    }
}

/// Whether the bucket itself said that it has no such object.
pub(super) fn is_absent(error: &object_store::Error) -> bool {
    element(&error.to_string(), "Code") == Some("NoSuchKey")
}

/// Whether a create failed its condition. A 409 has the same outer error, but means "try again".
pub(super) fn is_taken(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::AlreadyExists { source, .. }
        if source.is::<object_store::Error>())
}

/// Whether waiting will not help, since the request itself or the service's certificate is at fault.
pub(super) fn is_lasting(error: &object_store::Error) -> bool {
    let (text, cause) = (error.to_string(), cause_of(error));
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    let may_pass = ["RequestTimeout", "Quota"].iter().any(|code| cause.contains(code));
    (matches!(status, Some(400..=407)) && !may_pass)
        || cause.contains("certificate")
        || cause.contains("Permission denied")
}

/// The code and the message of S3's answer if there was one, and else the deepest cause. The rest is
/// dropped, since S3 quotes a refused request in full, session token included.
pub(super) fn cause_of(error: &object_store::Error) -> String {
    let text = error.to_string();
    let cause = match (element(&text, "Code"), element(&text, "Message")) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code.to_owned(),
        _ => iter::successors(error.source(), |it| (*it).source())
            .last()
            .map_or(text.clone(), ToString::to_string),
    };
    cause.chars().take_while(|it| *it != '<' && !it.is_control()).take(300).collect()
}

fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_once(&format!("<{name}>"))?.1.split('<').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_the_cause_and_drops_the_quoted_request() {
        let body = "403 Forbidden: <Error><Code>ExpiredToken</Code><Message>It has expired.\
                    </Message><Token-0>SECRET</Token-0></Error>";
        let error = object_store::Error::Generic { store: "S3", source: body.into() };
        assert_eq!(cause_of(&error), "ExpiredToken: It has expired.");
    }

    #[test]
    fn a_variable_that_cannot_be_used_is_named_and_not_quoted() {
        for (name, value) in [
            ("AWS_ENDPOINT_URL", "127.0.0.1:9000"),
            ("AWS_ENDPOINT_URL", "localhost:9000"),
            ("AWS_ENDPOINT_URL_S3", "https://id:SECRET@127.0.0.1"),
            ("AWS_PROFILE", "SECRET"),
            ("AWS_CA_BUNDLE", "/dev/null"),
            ("AWS_REGION", "\"us-east-1\""),
            ("AWS_ACCESS_KEY_ID", "id\nSECRET"),
            ("AWS_SESSION_TOKEN", "SECRET\u{a0}SECRET"),
        ] {
            let refusal = client("b", iter::once((name.into(), value.into()))).expect_err(value);
            let message = refusal.to_string();
            assert!(message.starts_with(name) && !message.contains("SECRET"), "{message}");
        }
    }

    #[test]
    fn errors_say_when_there_are_no_keys() {
        assert!(note(&AmazonS3Builder::new()).contains("AWS_ACCESS_KEY_ID is not set"));
        assert_eq!(note(&AmazonS3Builder::new().with_access_key_id("id")), "");
    }
}

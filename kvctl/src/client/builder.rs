//! A client's settings, checked once so that no request can fail on them.
//!
//! Redirects and proxy variables are off: either could send the token to a host that the user did
//! not name. For the same reason no error or `Debug` output repeats the address or the token.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use kv::wire::read_pem;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::Client;
use super::connection::{BUFFER_BYTES, Dialer, ResolveLater};
use super::servers::Servers;

/// Why a client cannot be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The address is not a usable URL. It is not repeated here, since it may hold a password.
    #[error("the server's address {0}; write it like http://127.0.0.1:7001")]
    Server(&'static str),
    /// The token cannot go in a header.
    #[error("the token holds a space or a control character; pass the token alone")]
    Token,
    /// The certificate authority is not PEM.
    #[error("the CA file holds no readable certificate; it must be PEM (BEGIN CERTIFICATE)")]
    CaCert,
    /// The client certificate or its key cannot be used.
    #[error("cannot use the client certificate: {0}")]
    ClientCert(&'static str),
}

/// The settings of a [`Client`].
///
/// ```no_run
/// let client = kvctl::Client::builder("https://kv.example/kv")
///     .token(std::env::var("KV_TOKEN")?)
///     .ca_cert(std::fs::read("ca.pem")?)
///     .timeout(std::time::Duration::from_secs(5))
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    server: String,
    token: Option<String>,
    ca_cert: Option<Vec<u8>>,
    /// A certificate chain and its key.
    client_cert: Option<[Vec<u8>; 2]>,
    timeout: Duration,
    retries: bool,
}

impl ClientBuilder {
    pub(super) fn new(server: String) -> Self {
        Self {
            server,
            token: None,
            ca_cert: None,
            client_cert: None,
            timeout: Duration::from_secs(30),
            retries: true,
        }
    }

    /// Sends this access token with every request. An empty one is none.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Trusts the certificates in this PEM text, in place of the public authorities.
    pub fn ca_cert(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_cert: Some(pem.into()), ..self }
    }

    /// Shows this PEM certificate chain to a server with `--tls-client-ca`, in place of a token.
    pub fn client_cert(self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { client_cert: Some([chain.into(), key.into()]), ..self }
    }

    /// How long a call may go on waiting and retrying; 30 seconds by default.
    ///
    /// A transfer that keeps moving is not cut off.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: usable(timeout), ..self }
    }

    /// Whether to retry lost answers and 503s; on by default.
    ///
    /// With retries each write carries an `Idempotency-Key`, so it happens at most once. Without,
    /// each call sends one plain request, to the first address that takes a connection.
    pub fn retries(self, retries: bool) -> Self {
        Self { retries, ..self }
    }

    /// Checks the settings, and builds a client with connections of its own. It sends nothing.
    pub fn build(&self) -> Result<Client, ConfigError> {
        let servers = Servers::new(self.server.split(',').map(base_url).collect::<Result<_, _>>()?);
        let reached = Arc::new(AtomicBool::new(false));
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .user_agent("")
            .accept("")
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .max_response_header_size(BUFFER_BYTES / 2)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_connect(Some(servers.connect_timeout(self.timeout)))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .tls_config(tls(self.ca_cert.as_deref(), self.client_cert.as_ref())?)
            .build();
        Ok(Client {
            agent: ureq::Agent::with_parts(config, Dialer::new(reached.clone()), ResolveLater),
            servers: Arc::new(servers),
            authorization: bearer(self.token.as_deref().unwrap_or_default())?,
            timeout: self.timeout,
            retries: self.retries,
            reached,
        })
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}

/// Keeps a timeout within what sockets and clocks accept.
pub(super) fn usable(timeout: Duration) -> Duration {
    timeout.clamp(Duration::from_millis(1), Duration::from_secs(365 * 24 * 60 * 60))
}

fn base_url(server: &str) -> Result<String, ConfigError> {
    let server = server.trim();
    let url = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    let uri: Uri = url.parse().map_err(|_| ConfigError::Server("is not a URL"))?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        return Err(ConfigError::Server("must start with http:// or https://"));
    };
    let fault = if authority.as_str().contains('@') {
        "holds a user name or password, but the token is a setting of its own"
    } else if authority.host().is_empty() {
        "has no host"
    } else if authority.as_str() != authority.host() && authority.port_u16().is_none() {
        "has an invalid port"
    } else if url.contains(['?', '#']) {
        "has a query or a fragment"
    } else {
        return Ok(format!("{scheme}://{authority}{}", uri.path().trim_end_matches('/')));
    };
    Err(ConfigError::Server(fault))
}

fn bearer(token: &str) -> Result<Option<HeaderValue>, ConfigError> {
    // `KV_TOKEN=$(cat file)` keeps the mark and the CR of a file that was saved on Windows.
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.is_empty() {
        return Ok(None);
    }
    if token.contains(char::is_whitespace) {
        return Err(ConfigError::Token);
    }
    let mut header =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| ConfigError::Token)?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn tls(ca_cert: Option<&[u8]>, own: Option<&[Vec<u8>; 2]>) -> Result<TlsConfig, ConfigError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let own = own.map(|[chain, key]| client_cert(chain, key, &provider)).transpose();
    let config = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .client_cert(own.map_err(ConfigError::ClientCert)?);
    let Some(ca_cert) = ca_cert else { return Ok(config.build()) };
    let roots = certificates(ca_cert).ok_or(ConfigError::CaCert)?;
    Ok(config.root_certs(RootCerts::new_with_certs(&roots)).build())
}

fn client_cert(
    chain: &[u8],
    key: &[u8],
    provider: &CryptoProvider,
) -> Result<ClientCert, &'static str> {
    const NO_KEY: &str = "its key must be an unencrypted private key in PEM form";
    let chain = certificates(chain).ok_or("it must be in PEM form (BEGIN CERTIFICATE)")?;
    let key = read_pem(key).map_err(|_| NO_KEY)?;
    // ureq would panic at a pair that rustls refuses.
    let private = PrivateKeyDer::from_pem_slice(&key).map_err(|_| NO_KEY)?;
    CertifiedKey::from_der(vec![chain[0].der().to_vec().into()], private, provider).map_err(
        |cause| match cause {
            rustls::Error::InconsistentKeys(_) => "it was made for another key",
            _ => "it must be X.509 version 3, with an RSA, P-256, P-384 or Ed25519 key",
        },
    )?;
    Ok(ClientCert::new_with_certs(&chain, PrivateKey::from_pem(&key).map_err(|_| NO_KEY)?))
}

/// `None` unless the text is PEM, with at least one certificate.
fn certificates(text: &[u8]) -> Option<Vec<Certificate<'static>>> {
    let pem = read_pem(text).ok()?;
    let all = CertificateDer::pem_slice_iter(&pem)
        .map(|der| Some(Certificate::from_der(&der.ok()?).to_owned()));
    all.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (typed, url) in [
            ("localhost:7001", "http://localhost:7001"),
            (" http://[::1]:7001/\r", "http://[::1]:7001"),
            ("HTTPS://kv.example/behind/proxy/", "https://kv.example/behind/proxy"),
        ] {
            assert_eq!(base_url(typed).unwrap(), url);
        }
    }

    #[test]
    fn unusable_addresses_are_refused_without_being_repeated() {
        for typed in ["", ":7001", "ftp://a", "http://a:99999", "a:1?secret", "http://u:secret@a"] {
            assert!(!base_url(typed).unwrap_err().to_string().contains("secret"), "{typed}");
        }
    }

    #[test]
    fn a_token_is_trimmed_and_cannot_add_a_header() {
        assert_eq!(bearer("\u{feff}abc\r\n").unwrap().unwrap(), "Bearer abc");
        assert!(bearer("").unwrap().is_none());
        assert!(bearer("abc\r\nIf-Match: 1").is_err());
    }
}

//! Where the load goes: an address, a protocol and credentials.
//!
//! The name is looked up and the certificates are read once, so that neither is timed.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use kvctl::Client;
use kvctl::wire::read_pem;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::terminal::Usage;

/// What a server speaks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// The HTTP API of `kvgroup` and `kvd`.
    Kv,
    /// Valkey's.
    Resp,
    /// etcd's, which `kvgroup` speaks too.
    Grpc,
}

/// A connection, with or without TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// A server, as the generator reaches it and as a [`Client`] does.
#[derive(Clone)]
pub(crate) struct Endpoint {
    /// For the requests around a run, which are not measured.
    pub(crate) client: Client,
    pub(crate) protocol: Protocol,
    pub(super) uri: Uri,
    /// What goes before `/v1`, behind a proxy.
    pub(super) base_path: String,
    /// The header lines of every request.
    pub(super) headers: String,
    addresses: Vec<SocketAddr>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Endpoint {
    pub(crate) fn new(server: &str, token: Option<&str>, ca_cert: Option<&[u8]>) -> Result<Self> {
        let token = token.unwrap_or_default().trim_start_matches('\u{feff}').trim();
        let mut builder =
            Client::builder(server).token(token).retries(false).timeout(Duration::from_secs(10));
        if let Some(pem) = ca_cert {
            builder = builder.ca_cert(pem);
        }
        // The client vouches for the URL, and for the token as a header.
        let client = builder.build().map_err(|error| Usage(error.to_string()))?;

        let uri: Uri = client.server().parse()?;
        let authority = uri.authority().context("the server's address has no host")?;
        let host = authority.host().trim_matches(['[', ']']);
        let secure = uri.scheme_str() == Some("https");
        let port = authority.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let addresses = (host, port).to_socket_addrs();
        let addresses = addresses.with_context(|| format!("cannot look up {host}"))?.collect();
        let mut headers = format!("Host: {authority}\r\n");
        if !token.is_empty() {
            headers += &format!("Authorization: Bearer {token}\r\n");
        }
        let tls = if secure {
            Some((connector(ca_cert)?, ServerName::try_from(host.to_owned())?))
        } else {
            None
        };
        let base_path = uri.path().trim_end_matches('/').to_owned();
        Ok(Self { client, protocol: Protocol::Kv, uri, base_path, headers, addresses, tls })
    }

    pub(super) async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(&self.addresses[..]).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

fn connector(ca_cert: Option<&[u8]>) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    if let Some(ca_cert) = ca_cert {
        let pem = read_pem(ca_cert)?;
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    } else {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    // Each connection makes a full handshake, as each run of curl does.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(Arc::new(config).into())
}

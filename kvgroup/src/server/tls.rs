//! The certificate that the server presents, and the authority whose clients it accepts.
//!
//! A reload swaps the whole configuration, so open connections keep the old one and a bad file changes
//! nothing. The files that `openssl` makes by mistake most often get an error with the cure.
//!
//! A reload refuses a certificate that is out of date. A start only warns of one, since there is no
//! better one to keep, and it may be the clock that is wrong.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, RootCertStore, ServerConfig, ServerConnection};
use tokio_rustls::TlsAcceptor;

use super::args::Args;
use super::common_name::common_name;
use crate::service::Certificate;
use kv::wire::read_pem;

/// How a client asks for HTTP/2 in its handshake.
pub(super) const HTTP2: &[u8] = b"h2";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How far the clock of a certificate's issuer may be ahead of ours.
const CLOCK_SKEW_SECONDS: u64 = 300;
const MAKE_BOTH: &str = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout key.pem \
    -out cert.pem -subj /CN=kvgroup -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:localhost,IP:127.0.0.1";

#[derive(Clone)]
pub(super) struct Tls {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    config: Arc<Mutex<Arc<ServerConfig>>>,
    /// When the certificate that is served expires, in Unix seconds.
    pub(super) expiry: Gauge,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, #[source] io::Error),
    /// Without the parser's own words, which may quote a line of the key.
    #[error("{0:?} holds no {1} in PEM form")]
    Pem(PathBuf, &'static str),
    #[error(
        "cannot use the key in {0:?}: it must be RSA of 2048 to 4096 bits, ECDSA on P-256 or \
         P-384 (not P-521), or Ed25519; make a key and a certificate with: {MAKE_BOTH}"
    )]
    KeyType(PathBuf),
    #[error(
        "the certificate in {0:?} is X.509 version 1, which cannot list host names as clients \
         require; sign it again with a subjectAltName, or make a key and a certificate with: \
         {MAKE_BOTH}"
    )]
    Version1(PathBuf),
    #[error(
        "cannot use the certificate in {0:?} with the key in {1:?}: it was made for another key"
    )]
    Mismatch(PathBuf, PathBuf),
    #[error("cannot use the certificate in {0:?} with the key in {1:?}: {2}")]
    Unusable(PathBuf, PathBuf, #[source] rustls::Error),
    #[error("cannot use {0:?} as the authority for client certificates: {1}")]
    Authority(PathBuf, String),
    #[error("the certificate in {0:?} has expired, so clients refuse it; renew it")]
    Expired(PathBuf),
    #[error("the certificate in {0:?} is not valid yet, so clients refuse it; check the clock")]
    NotValidYet(PathBuf),
}

/// When a certificate is valid, in Unix seconds.
struct Validity {
    not_before: u64,
    not_after: u64,
}

impl Tls {
    /// `None` unless the flags ask for TLS.
    pub(super) fn load(args: &Args) -> Result<Option<Self>, TlsError> {
        let Some((cert, key)) = args.tls_cert.clone().zip(args.tls_key.clone()) else {
            return Ok(None);
        };
        let client_ca = args.tls_client_ca.clone();
        let (config, validity) = configure(&cert, &key, client_ca.as_deref())?;
        if let Err(cause) = validity.check(&cert) {
            tracing::warn!(%cause, "serving a certificate that is out of date");
        }
        let expiry = Gauge::default();
        expiry.set(validity.not_after as i64);
        Ok(Some(Self { cert, key, client_ca, config: Arc::new(Mutex::new(config)), expiry }))
    }

    pub(super) fn reload(&self) -> Result<(), TlsError> {
        let (config, validity) = configure(&self.cert, &self.key, self.client_ca.as_deref())?;
        validity.check(&self.cert)?;
        *self.config.lock() = config;
        self.expiry.set(validity.not_after as i64);
        Ok(())
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        TlsAcceptor::from(self.config.lock().clone())
    }
}

impl Validity {
    /// rustls has no getter for the dates, but names the one that a time is beyond. Dates that it
    /// cannot read count as expired, since its clients refuse those too.
    fn of(cert: &CertificateDer) -> Self {
        let date_beyond = |seconds| {
            let (cert, roots) = (ParsedCertificate::try_from(cert).ok()?, RootCertStore::empty());
            let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            match verify_server_cert_signed_by_trust_anchor(&cert, &roots, &[], time, &[]) {
                Err(rustls::Error::InvalidCertificate(
                    CertificateError::NotValidYetContext { not_before: date, .. }
                    | CertificateError::ExpiredContext { not_after: date, .. },
                )) => Some(date.as_secs()),
                _ => None,
            }
        };
        let [not_before, not_after] = [0, u64::MAX].map(|time| date_beyond(time).unwrap_or(0));
        Self { not_before, not_after }
    }

    fn check(&self, cert: &Path) -> Result<(), TlsError> {
        match UnixTime::now().as_secs() {
            now if now > self.not_after => Err(TlsError::Expired(cert.to_owned())),
            now if now + CLOCK_SKEW_SECONDS < self.not_before => {
                Err(TlsError::NotValidYet(cert.to_owned()))
            }
            _ => Ok(()),
        }
    }
}

/// The certificate that the client has shown, which the handshake has verified.
pub(super) fn client_certificate(connection: &ServerConnection) -> Option<Certificate> {
    let certificate = connection.peer_certificates()?.first()?;
    Some(Certificate::named(&common_name(certificate).unwrap_or_default()))
}

fn configure(
    cert: &Path,
    key: &Path,
    client_ca: Option<&Path>,
) -> Result<(Arc<ServerConfig>, Validity), TlsError> {
    let chain = read_certificates(cert)?;
    let validity = Validity::of(&chain[0]);
    let private = PrivateKeyDer::from_pem_slice(&read(key)?);
    let private = private.map_err(|_| TlsError::Pem(key.to_owned(), "unencrypted private key"))?;
    #[allow(
        deprecated,
        reason = "its successor takes minutes to build; this has no post-quantum keys"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    if provider.key_provider.load_private_key(private.clone_key()).is_err() {
        return Err(TlsError::KeyType(key.to_owned()));
    }
    let clients = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let unusable = |cause: String| TlsError::Authority(path.to_owned(), cause);
            let mut roots = RootCertStore::empty();
            for root in read_certificates(path)? {
                roots.add(root).map_err(|cause| unusable(cause.to_string()))?;
            }
            // A probe or a client with a token has no certificate. The session judges each request.
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .allow_unauthenticated()
                .build()
                .map_err(|cause| unusable(cause.to_string()))?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder.with_client_cert_verifier(clients).with_single_cert(chain, private)
        })
        .map_err(|cause| explain(cause, cert.to_owned(), key.to_owned()))?;
    config.alpn_protocols = vec![HTTP2.to_vec(), b"http/1.1".to_vec()];
    Ok((Arc::new(config), validity))
}

fn explain(cause: rustls::Error, cert: PathBuf, key: PathBuf) -> TlsError {
    match &cause {
        rustls::Error::InconsistentKeys(_) => TlsError::Mismatch(cert, key),
        // rustls has no variant for it, and passes on the error of its certificate parser.
        rustls::Error::InvalidCertificate(CertificateError::Other(other))
            if other.to_string().contains("UnsupportedCertVersion") =>
        {
            TlsError::Version1(cert)
        }
        _ => TlsError::Unusable(cert, key, cause),
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| TlsError::Pem(path.to_owned(), "certificate"))
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let pem = File::open(path).and_then(|file| read_pem(file.take(MAX_FILE_BYTES)));
    pem.map_err(|cause| TlsError::Read(path.to_owned(), cause))
}

//! The certificate that the server presents.
//!
//! A reload swaps the whole configuration, so open connections keep the old one and a bad file changes
//! nothing. The files that `openssl` makes by mistake most often get an error with the cure.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, ServerConfig};
use tokio_rustls::TlsAcceptor;

use kv::wire::read_pem;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAKE_BOTH: &str = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout key.pem \
    -out cert.pem -subj /CN=kvgroup -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:localhost,IP:127.0.0.1";

#[derive(Clone)]
pub(super) struct Tls {
    cert: PathBuf,
    key: PathBuf,
    config: Arc<Mutex<Arc<ServerConfig>>>,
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
}

impl Tls {
    pub(super) fn load((cert, key): (PathBuf, PathBuf)) -> Result<Self, TlsError> {
        let config = Arc::new(Mutex::new(configure(&cert, &key)?));
        Ok(Self { cert, key, config })
    }

    pub(super) fn reload(&self) -> Result<(), TlsError> {
        *self.config.lock() = configure(&self.cert, &self.key)?;
        Ok(())
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        TlsAcceptor::from(self.config.lock().clone())
    }
}

fn configure(cert: &Path, key: &Path) -> Result<Arc<ServerConfig>, TlsError> {
    let chain: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(&read(cert)?).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| TlsError::Pem(cert.to_owned(), "certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(&read(key)?);
    let private = private.map_err(|_| TlsError::Pem(key.to_owned(), "unencrypted private key"))?;
    #[allow(
        deprecated,
        reason = "its successor takes minutes to build; this has no post-quantum keys"
    )]
    let provider = rustls::crypto::ring::default_provider();
    if provider.key_provider.load_private_key(private.clone_key()).is_err() {
        return Err(TlsError::KeyType(key.to_owned()));
    }
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(|cause| explain(cause, cert.to_owned(), key.to_owned()))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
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

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let pem = File::open(path).and_then(|file| read_pem(file.take(MAX_FILE_BYTES)));
    pem.map_err(|cause| TlsError::Read(path.to_owned(), cause))
}

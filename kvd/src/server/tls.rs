//! The certificate that the server presents.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::Args;
use crate::wire::read_pem;

const MAX_FILE_BYTES: u64 = 1 << 20;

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
    #[error("cannot use the certificate in {0:?} with the key in {1:?}: {2}")]
    Unusable(PathBuf, PathBuf, #[source] rustls::Error),
}

impl Tls {
    pub(super) fn load(args: &Args) -> Result<Option<Self>, TlsError> {
        let Some((cert, key)) = args.tls_cert.clone().zip(args.tls_key.clone()) else {
            return Ok(None);
        };
        let config = Arc::new(Mutex::new(configure(&cert, &key)?));
        Ok(Some(Self { cert, key, config }))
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
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(|cause| TlsError::Unusable(cert.to_owned(), key.to_owned(), cause))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let pem = File::open(path).and_then(|file| read_pem(file.take(MAX_FILE_BYTES)));
    pem.map_err(|cause| TlsError::Read(path.to_owned(), cause))
}

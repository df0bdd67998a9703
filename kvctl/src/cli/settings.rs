//! The flags that every command takes, and the client that they describe.
//!
//! The client is built on demand, so the commands that need no server work whatever the flags say.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use crate::wire::parse_duration;
use crate::{Client, ClientBuilder};

use crate::cli::failure::{Failure, Result};
use crate::cli::input::Source;

const DEFAULT_SERVER: &str = "http://127.0.0.1:7001";

const MAX_PEM_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Settings {
    /// The server's address, or those of a server and its standbys, separated by commas
    #[arg(long, global = true, value_name = "URL", env = "KV_SERVER", hide_env_values = true)]
    #[arg(default_value = DEFAULT_SERVER)]
    pub(crate) server: String,
    /// The access token; other users can see a flag, so prefer the variable
    #[arg(long, global = true, env = "KV_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Trust the certificate authority in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "KV_CA_CERT")]
    ca_cert: Option<OsString>,
    /// Show the client certificate in this PEM file, in place of a token
    #[arg(long, global = true, value_name = "FILE", env = "KV_CERT")]
    cert: Option<OsString>,
    /// The private key of --cert, unless that file holds it too
    #[arg(
        long = "key",
        alias = "cert-key",
        global = true,
        value_name = "FILE",
        env = "KV_CERT_KEY"
    )]
    cert_key: Option<OsString>,
    /// How long a request may wait and be retried
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = positive_duration)]
    pub(crate) timeout: Duration,
    /// Send each request once, without an Idempotency-Key
    #[arg(long, global = true)]
    no_retry: bool,
    /// Print results and errors as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Settings {
    pub(crate) fn client(&self) -> Result<Client> {
        self.builder()?.build().map_err(Failure::usage)
    }

    /// A client that sends each request once, whatever the flags say.
    pub(crate) fn plain_client(&self) -> Result<Client> {
        self.builder()?.retries(false).build().map_err(Failure::usage)
    }

    /// The server's address, if another command in the same shell would not use it by itself.
    pub(crate) fn server_flag(&self) -> Option<&str> {
        let variable = env::var("KV_SERVER").ok().filter(|server| !server.is_empty());
        Some(&*self.server).filter(|&it| it != variable.as_deref().unwrap_or(DEFAULT_SERVER))
    }

    fn builder(&self) -> Result<ClientBuilder> {
        let mut builder = Client::builder(&self.server)
            .token(self.token.as_deref().unwrap_or_default())
            .timeout(self.timeout)
            .retries(!self.no_retry);
        if let Some(authority) = read_file(&self.ca_cert)? {
            builder = builder.ca_cert(authority);
        }
        if self.cert_key.iter().any(|it| !it.is_empty()) && self.cert.iter().all(|it| it.is_empty())
        {
            return Err(Failure::usage(
                "--key is the private key of a client certificate; pass --cert too",
            ));
        }
        if let Some(chain) = read_file(&self.cert)? {
            let key = read_file(&self.cert_key)?.unwrap_or_else(|| chain.clone());
            builder = builder.client_cert(chain, key);
        }
        Ok(builder)
    }
}

/// An empty path is none, since that is how a variable is left unset.
fn read_file(path: &Option<OsString>) -> Result<Option<Vec<u8>>> {
    let path = path.as_ref().filter(|path| !path.is_empty());
    path.map(|path| Source::open(path.as_ref())?.read_all(MAX_PEM_BYTES)).transpose()
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be more than zero".to_owned()),
        duration => duration.map_err(|error| error.to_string()),
    }
}

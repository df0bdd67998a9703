//! An empty archive for one test: a directory, or a prefix in the bucket that `.ci/minio` provides.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Launch, binary};

/// The URL under which tests may make archives. Its address and keys are in the usual variables.
const BUCKET: &str = "KV_TEST_BUCKET";
const PASSED_ON: [&str; 5] = [
    "AWS_ENDPOINT_URL",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "SSL_CERT_FILE",
];

pub struct Archive {
    pub url: String,
    /// What a program needs to reach it.
    pub variables: Vec<(String, String)>,
    /// Where [`Archive::kvctl`] runs. A directory is `archive` in it.
    pub scratch: TempDir,
}

impl Archive {
    /// A directory.
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let url = scratch.path().join("archive").to_str().unwrap().to_owned();
        Self { url, variables: Vec::new(), scratch }
    }

    pub fn bucket() -> Self {
        let value = |name| env::var(name).expect(name);
        let mut variables = PASSED_ON.map(|name| (name.to_owned(), value(name))).to_vec();
        variables.push(("AWS_REGION".to_owned(), "us-east-1".to_owned()));
        let url = format!("{}/{:016x}", value(BUCKET), fastrand::u64(..));
        Self { url, variables, ..Self::new() }
    }

    /// A bucket if there is one.
    pub fn directory_or_bucket() -> Self {
        if env::var_os(BUCKET).is_some() { Self::bucket() } else { Self::new() }
    }

    /// The same after `kvctl archive init`.
    pub fn marked(self) -> Self {
        self.kvctl(0, &format!("archive init {}", self.url));
        self
    }

    /// Of a directory.
    pub fn path(&self) -> PathBuf {
        self.url.clone().into()
    }

    /// Of a directory.
    pub fn objects(&self) -> usize {
        fs::read_dir(self.path().join("log")).unwrap().count()
    }

    pub fn launch(&self, flags: &[&str]) -> Launch {
        let mut launch = Launch::new("kvgroup").flags(&["--archive", &self.url]).flags(flags);
        launch.variables.clone_from(&self.variables);
        launch
    }

    /// Runs kvctl, which must exit with `code`, and gives all that it printed.
    #[track_caller]
    pub fn kvctl(&self, code: i32, line: &str) -> String {
        let mut kvctl = Command::new(binary("kvctl"));
        kvctl.args(line.split(' ')).current_dir(&self.scratch);
        let output = kvctl.env_clear().envs(self.variables.iter().cloned()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }
}

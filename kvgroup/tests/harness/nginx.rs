//! A real nginx, for the tests that `.ci` runs.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};

use super::{eventually, free_address};

/// One process. It is killed when this is dropped.
pub struct Nginx {
    child: Child,
    /// What stands for `127.0.0.1:8080`.
    pub address: String,
}

impl Nginx {
    /// Serves `site`, which goes in the `http` block, and keeps all its files in `folder`.
    pub fn start(folder: &Path, site: &str) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        loop {
            let address = free_address();
            let site = site.replace("127.0.0.1:8080", &address);
            let configuration = format!(
                "daemon off; master_process off; pid nginx.pid; error_log nginx.log; events {{}}
                http {{ access_log off; {temporary} {site} }}"
            );
            fs::write(folder.join("nginx.conf"), configuration).unwrap();
            let mut command = Command::new("nginx");
            command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "nginx.log"]);
            let mut nginx = Self { child: command.spawn().expect("nginx is on the PATH"), address };
            // It writes its id once it listens.
            let listens = || folder.join("nginx.pid").exists();
            eventually("nginx starts", || listens() || nginx.child.try_wait().unwrap().is_some());
            if listens() {
                return nginx;
            }
            let log = fs::read_to_string(folder.join("nginx.log")).unwrap();
            assert!(log.contains("Address already in use"), "{log}");
            fs::remove_file(folder.join("nginx.log")).unwrap();
        }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}

//! What a server with `--standby` does once it has been replaced: it starts over, in the same process.
//! It executes the program again. That frees everything that serving has set up, and the new program
//! starts just as it would after a crash. A supervisor sees no exit.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, io};

use tokio::time::sleep;

use crate::service::Service;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Time for the requests under way to be refused, and for the log to be written.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(super) async fn follow_when_replaced(service: &Service) {
    // Find the path now. Once an upgrade has replaced the file, Linux reports it as deleted.
    let program = env::current_exe().ok().filter(|path| path.exists());
    while !service.is_replaced() {
        sleep(LOOK_EVERY).await;
    }
    sleep(LAST_WORDS).await;
    if !service.shutdown.has_begun() {
        let cause = run_again(program);
        tracing::error!(%cause, "cannot start over as a standby");
        sleep(LAST_WORDS).await;
        process::exit(1);
    }
}

fn run_again(program: Option<PathBuf>) -> io::Error {
    let mut arguments = env::args_os();
    let name = arguments.next().unwrap_or_default();
    Command::new(program.unwrap_or_else(|| PathBuf::from(&name))).arg0(name).args(arguments).exec()
}

//! The commands on queues. `work` is a whole worker; `claim` is one step of it, for scripts.

mod attempt;
mod claim;
mod push;
mod work;

use crate::wire::KeyInfo;
use crate::{ClaimOptions, Client, Error};

pub(crate) use claim::Claim;
pub(crate) use push::Push;
pub(crate) use work::Work;

use crate::cli::output;

#[derive(clap::Args, Clone)]
struct DeadLetters {
    /// Move a job to --dead once it has had this many attempts
    #[arg(long, value_name = "COUNT", requires = "dead")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts: Option<u32>,
    /// Where such jobs go: a prefix outside the queue, such as dead/jobs/
    #[arg(long, value_name = "PREFIX", requires = "max_attempts")]
    dead: Option<String>,
}

impl DeadLetters {
    /// Claims under these flags. `None` means that the claim only moved jobs, so others may be waiting.
    fn claim(
        &self,
        client: &Client,
        prefix: &str,
        options: ClaimOptions,
    ) -> Result<Option<Vec<KeyInfo>>, Error> {
        let (Some(max_attempts), Some(dead)) = (self.max_attempts, &self.dead) else {
            return client.claim(prefix, options).map(Some);
        };
        let claimed = client.claim_with_dead_letters(prefix, options, max_attempts, dead)?;
        let Some(moved @ 1..) = claimed.dead else { return Ok(Some(claimed.keys)) };
        output::note(format_args!("jobs moved to {dead:?}, after too many attempts: {moved}"));
        Ok(Some(claimed.keys).filter(|jobs| !jobs.is_empty()))
    }
}

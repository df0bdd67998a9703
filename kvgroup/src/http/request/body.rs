//! Receiving a body, within the limits on size, memory and time.
//!
//! A body is charged to the budget as it arrives, and stays charged until its write is answered.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use crate::http::refusal::Refusal;
use crate::service::{Budget, Charge, MIN_BODY_BYTES_PER_SECOND};
use kv::wire::ProblemKind;

/// A whole body, and the memory that it holds.
#[derive(Default)]
pub(crate) struct Received {
    pub(crate) bytes: Bytes,
    pub(crate) charge: Option<Charge>,
}

/// A declared length is judged before the first read, which is what sends `100 Continue`.
pub(crate) async fn read_body(
    body: &mut Body,
    what: &str,
    max_bytes: u64,
    budget: &'static Budget,
    stall_timeout: Duration,
) -> Result<Received, Refusal> {
    let no_room = |exhausted| Refusal::from(exhausted).closing();
    let check_length = |length: u64| {
        if length > max_bytes {
            let detail = format!(
                "{what} may have at most {max_bytes} bytes; split it, or raise --max-value"
            );
            return Err(Refusal::new(ProblemKind::TooLarge, detail));
        }
        Ok(())
    };
    let declared = body.size_hint().lower();
    check_length(declared)?;
    let mut charge = budget.admit_body(declared).map_err(no_room)?;

    let mut whole = Vec::new();
    let mut waiting_since = None;
    loop {
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let now = Instant::now();
                let earned =
                    Duration::from_secs_f64(whole.len() as f64 / MIN_BODY_BYTES_PER_SECOND);
                let deadline = now.min(*waiting_since.get_or_insert(now) + earned);
                let next = timeout_at(deadline + stall_timeout, body.frame()).await;
                next.map_err(|_| broken_off("it stalled"))?
            }
        };
        let Some(frame) = frame else { break };
        let Ok(data) = frame.map_err(broken_off)?.into_data() else { continue };
        check_length((whole.len() + data.len()) as u64)?;
        budget.grow_body(&mut charge, data.len() as u64).map_err(no_room)?;
        if whole.is_empty() && data.len() as u64 == declared {
            // The usual case. Without a copy, a queued write would keep the whole read buffer alive.
            return Ok(Received { bytes: Bytes::copy_from_slice(&data), charge: Some(charge) });
        }
        let length = whole.len() + data.len();
        if length > whole.capacity() {
            // Room doubles, so that little is allocated ahead of the charge, but not past the end.
            let end = if declared > 0 { declared } else { max_bytes };
            whole.reserve_exact((2 * length).min(end as usize) - whole.len());
        }
        whole.extend_from_slice(&data);
    }
    Ok(Received { bytes: whole.into(), charge: Some(charge) })
}

fn broken_off(cause: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format_args!("the body did not arrive whole ({cause}); send it again"))
}

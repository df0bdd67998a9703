//! A connection to Valkey that several clients share, with their commands pipelined.
//!
//! All commands that are waiting leave in one write. Replies come in the order of the commands.

use std::collections::VecDeque;
use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use super::answer::{Answer, parse_resp};
use super::endpoint::Stream;

type Command = (Vec<u8>, oneshot::Sender<io::Result<Answer>>);

#[derive(Clone)]
pub(super) struct Pipeline(mpsc::UnboundedSender<Command>);

impl Pipeline {
    pub(super) fn start(stream: Box<dyn Stream>) -> Self {
        let (commands, receiver) = mpsc::unbounded_channel();
        tokio::task::spawn_local(async move {
            let mut waiting = VecDeque::new();
            if let Err(error) = drive(stream, receiver, &mut waiting).await
                && let Some(first) = waiting.pop_front()
            {
                let _ = first.send(Err(error));
            }
        });
        Self(commands)
    }

    pub(super) async fn exchange(&self, command: Vec<u8>) -> io::Result<Answer> {
        let (sender, reply) = oneshot::channel();
        // If the connection has ended, this drops the sender, and the wait fails.
        let _ = self.0.send((command, sender));
        reply.await.map_err(|_| io::Error::other("the connection was closed"))?
    }
}

async fn drive(
    mut stream: Box<dyn Stream>,
    mut commands: mpsc::UnboundedReceiver<Command>,
    waiting: &mut VecDeque<oneshot::Sender<io::Result<Answer>>>,
) -> io::Result<()> {
    let (mut batch, mut output, mut input) = (Vec::new(), Vec::new(), Vec::with_capacity(1 << 16));
    loop {
        tokio::select! {
            count = commands.recv_many(&mut batch, usize::MAX) => {
                if count == 0 {
                    return Ok(());
                }
                for (command, sender) in batch.drain(..) {
                    output.extend(command);
                    waiting.push_back(sender);
                }
                stream.write_all(&output).await?;
                output.clear();
            }
            count = stream.read_buf(&mut input) => {
                if count? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                let mut used = 0;
                while let Some((answer, length)) = parse_resp(&input[used..])? {
                    used += length;
                    let _ = waiting.pop_front().map(|sender| sender.send(Ok(answer)));
                }
                input.drain(..used);
            }
        }
    }
}

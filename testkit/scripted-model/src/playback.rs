//! Plays a reply in time: deltas, pauses, gates and cuts.

use std::collections::HashSet;
use std::io;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::formats::{Block, Event, Stop, Writer};
use crate::reply::Reply;
use crate::script::Part;
use crate::{OUTPUT_TOKENS, syntax};

#[derive(Default)]
pub struct Gates {
    open: Mutex<HashSet<String>>,
    opened: Notify,
}

impl Gates {
    pub fn open(&self, name: &str) {
        self.open.lock().insert(name.to_owned());
        self.opened.notify_waiters();
    }

    async fn pass(&self, name: &str) {
        loop {
            let opened = self.opened.notified();
            if self.open.lock().contains(name) {
                return;
            }
            opened.await;
        }
    }
}

/// A piece of a response body. A body whose sender leaves before the last piece is cut.
pub enum Piece {
    More(String),
    Last(String),
}

/// Waits for the first piece, so that a plain reply holds back its headers as a provider's does.
pub async fn body(mut pieces: mpsc::Receiver<Piece>) -> Body {
    let first = pieces.recv().await;
    let pieces = stream::iter(first).chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
    Body::from_stream(stream::try_unfold(Some(pieces), async |pieces| {
        let Some(mut pieces) = pieces else { return Ok(None) };
        match pieces.next().await {
            Some(Piece::More(text)) => Ok(Some((text, Some(pieces)))),
            Some(Piece::Last(text)) => Ok(Some((text, None))),
            None => {
                // hyper flushes when the body is pending, and discards its buffer when the body fails.
                tokio::task::yield_now().await;
                Err(io::Error::from(io::ErrorKind::ConnectionAborted))
            }
        }
    }))
}

/// Why a reply ended before its script did.
enum Halt {
    TokenLimit,
    Dropped,
    HungUp,
}

pub struct Player {
    writer: Box<dyn Writer>,
    streaming: bool,
    pieces: mpsc::Sender<Piece>,
    open: Option<Block>,
    deltas: u64,
}

impl Player {
    pub fn new(writer: Box<dyn Writer>, streaming: bool, pieces: mpsc::Sender<Piece>) -> Self {
        Self { writer, streaming, pieces, open: None, deltas: 0 }
    }

    /// Returns whether the whole reply went out.
    pub async fn play(mut self, reply: Reply, gates: &Gates) -> bool {
        match self.content(&reply, gates).await {
            Err(Halt::HungUp) => false,
            _ if reply.dropped => {
                if !self.streaming {
                    let mut begun = self.writer.whole().to_string();
                    begun.truncate(begun.floor_char_boundary(begun.len() / 2));
                    _ = self.pieces.send(Piece::More(begun)).await;
                }
                false
            }
            _ => self.finish(&reply).await.is_ok(),
        }
    }

    async fn content(&mut self, reply: &Reply, gates: &Gates) -> Result<(), Halt> {
        self.emit(Event::Start).await?;
        for part in &reply.parts {
            match part {
                Part::Gate(name) => gates.pass(name).await,
                Part::Say(text) | Part::Think(text) => {
                    let block = if matches!(part, Part::Say(_)) { Block::Text } else { Block::Thinking };
                    for word in syntax::words(text) {
                        self.delta(block, word, reply).await?;
                    }
                }
                &Part::Stream { count, gap, stamped } => {
                    for index in 0..count {
                        if index > 0 && !gap.is_zero() {
                            tokio::time::sleep(gap).await;
                        }
                        let text = if stamped { syntax::stamp() } else { syntax::numbered(index) };
                        self.delta(Block::Text, &text, reply).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn delta(&mut self, block: Block, text: &str, reply: &Reply) -> Result<(), Halt> {
        if reply.cut_at == Some(self.deltas) {
            return Err(Halt::TokenLimit);
        }
        self.deltas += 1;
        if self.open != Some(block) {
            self.close().await?;
            self.open = Some(block);
            self.emit(Event::Open(block)).await?;
        }
        self.emit(Event::Delta(block, text)).await?;
        if reply.dropped && block == Block::Text {
            // A CLI that gets the delta and the cut together may never look at the delta.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            return Err(Halt::Dropped);
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<(), Halt> {
        match self.open.take() {
            Some(block) => self.emit(Event::Close(block)).await,
            None => Ok(()),
        }
    }

    async fn finish(&mut self, reply: &Reply) -> Result<(), Halt> {
        self.close().await?;
        let stop = match reply.cut_at {
            Some(_) => Stop::TokenLimit,
            None if reply.filtered => Stop::Filtered,
            None if reply.calls.is_empty() => Stop::Finished,
            None => {
                for call in &reply.calls {
                    self.emit(Event::Call(call)).await?;
                }
                Stop::ToolCall
            }
        };
        let output_tokens = reply.cut_at.unwrap_or(OUTPUT_TOKENS);
        let frames = self.writer.write(Event::End { stop, output_tokens });
        let last = if self.streaming { frames } else { self.writer.whole().to_string() };
        self.pieces.send(Piece::Last(last)).await.map_err(|_| Halt::HungUp)
    }

    async fn emit(&mut self, event: Event<'_>) -> Result<(), Halt> {
        // The first piece releases the headers, even in a format that has no opening frame.
        let begins = matches!(event, Event::Start);
        let frames = self.writer.write(event);
        if self.streaming && (begins || !frames.is_empty()) {
            self.pieces.send(Piece::More(frames)).await.map_err(|_| Halt::HungUp)?;
        }
        Ok(())
    }
}

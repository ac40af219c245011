//! The terminals that are open on this runner. What they show is kept in memory only.

mod viewer;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use terret_protocol::id::ResponseId;
use terret_protocol::terminal::{FromShell, SILENCE};
use terret_sandbox::Pty;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

pub use self::viewer::view;

const MAX_REPLAY_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Terminals(watch::Sender<HashMap<ResponseId, Arc<Shell>>>);

pub struct Shell {
    pty: Pty,
    screen: Mutex<Screen>,
    has_new_viewer: Notify,
    /// A client has asked to close it.
    closing: CancellationToken,
    ended: CancellationToken,
    exit_code: OnceLock<i32>,
}

/// Under one lock, so that a viewer gets each byte once: in the replay or after it.
#[derive(Default)]
struct Screen {
    recent: VecDeque<u8>,
    viewer: Option<Viewer>,
}

#[derive(Clone)]
struct Viewer {
    came: Instant,
    frames: mpsc::Sender<Message>,
    replaced: CancellationToken,
}

impl Terminals {
    pub fn open(&self, task: &ResponseId, pty: Pty) -> Arc<Shell> {
        let (screen, has_new_viewer, closing, ended, exit_code) = Default::default();
        let shell = Arc::new(Shell { pty, screen, has_new_viewer, closing, ended, exit_code });
        self.0.send_modify(|open| _ = open.insert(task.clone(), shell.clone()));
        shell
    }

    pub fn close(&self, task: &ResponseId, exit_code: Option<i32>) {
        self.0.send_modify(|open| {
            if let Some(shell) = open.remove(task) {
                exit_code.inspect(|&code| _ = shell.exit_code.set(code));
                shell.ended.cancel();
            }
        });
    }

    /// A client may come while the workspace is still being restored.
    async fn until_open(&self, task: &ResponseId) -> Option<Arc<Shell>> {
        self.0.subscribe().wait_for(|open| open.contains_key(task)).await.ok()?.get(task).cloned()
    }
}

impl Shell {
    /// Resolves at the end of the output. A slow viewer slows the shell, and with none it runs freely.
    pub async fn show_output(&self) {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(length @ 1..) = self.pty.read(&mut buffer).await {
            let output = &buffer[..length];
            let viewer = {
                let Screen { recent, viewer } = &mut *self.screen.lock();
                recent.drain(..(recent.len() + length).saturating_sub(MAX_REPLAY_BYTES));
                recent.extend(output);
                viewer.clone()
            };
            if let Some(Viewer { frames, replaced, .. }) = viewer {
                replaced.run_until_cancelled(frames.send(Message::binary(output.to_vec()))).await;
            }
            // A flood needs no waiting, and would never let a cancel in.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Resolves when a client closes it, or none has been connected for that long.
    pub async fn unwanted(&self, patience: Duration) {
        let abandoned = async {
            // The first is already on its way.
            let mut wait = patience.max(SILENCE);
            while timeout(wait, self.has_new_viewer.notified()).await.is_ok() {
                let viewer = self.screen.lock().viewer.clone();
                if let Some(Viewer { frames, replaced, .. }) = viewer {
                    replaced.run_until_cancelled(frames.closed()).await;
                }
                wait = patience;
            }
        };
        self.closing.run_until_cancelled(abandoned).await;
    }

    /// The one that came last has the terminal. Its channel must have room for two frames.
    fn admit(&self, newcomer: Viewer) {
        let Screen { recent, viewer } = &mut *self.screen.lock();
        if viewer.as_ref().is_some_and(|present| present.came > newcomer.came) {
            return newcomer.replaced.cancel();
        }
        _ = newcomer.frames.try_send(control(&FromShell::Ready { replay_bytes: recent.len() }));
        _ = newcomer.frames.try_send(Message::binary(recent.make_contiguous().to_vec()));
        self.has_new_viewer.notify_one();
        viewer.replace(newcomer).inspect(|earlier| earlier.replaced.cancel());
    }
}

fn control(control: &FromShell) -> Message {
    Message::text(serde_json::json!(control).to_string())
}

//! Commits a session's files on the commit that it started from, and pushes that as a new branch.
//!
//! The session's own `.git` is the agent's to change, so this starts from a fresh fetch in a cell of its own.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::Method;
use terret_checkpoint::Rules;
use terret_protocol::git::{Author, NewCommit, PushOrder, Pushed};
use terret_protocol::id::RequestId;
use terret_protocol::internal::PUSH;
use terret_sandbox::Cell;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use super::{Git, Result, Service, cannot, rules};
use crate::Runner;
use crate::gateway_api::send;
use crate::throwaway::in_own_cell;
use crate::workspace::list_files;

static TURNS: Semaphore = Semaphore::const_new(2);
/// With the wait for a turn. It is less than the gateway's patience, so that nothing is pushed after the answer.
const TIME_LIMIT: Duration = Duration::from_secs(150);
const REPORT_TRIES: usize = 10;
const REPORT_PAUSE: Duration = Duration::from_secs(1);
const LOCAL_REF: &str = "refs/terret/push";

pub async fn push(runner: Arc<Runner>, id: RequestId) {
    let deadline = Instant::now() + TIME_LIMIT;
    let _turn = TURNS.acquire().await;
    let work = |cell| timeout_at(deadline, run(&runner, cell, &id));
    let late =
        |_| format!("it took more than {} seconds, and may have made the branch", TIME_LIMIT.as_secs());
    let done = in_own_cell(&runner, &id, work).await.map_err(cannot("prepare a sandbox"));
    let pushed = done.and_then(|done| done.map_err(late)?).unwrap_or_else(Pushed::Failed);
    for _ in 0..REPORT_TRIES {
        match send(runner.gateway.request(Method::PUT, PUSH, id.as_str()).json(&pushed)).await {
            Err(error) if error.status().is_none_or(|status| status.is_server_error()) => {
                tokio::time::sleep(REPORT_PAUSE).await
            }
            _ => return,
        }
    }
    tracing::warn!(%id, "the gateway could not be told how a push ended");
}

async fn run(runner: &Runner, cell: Arc<Cell>, id: &RequestId) -> Result<Pushed> {
    let order = runner.gateway.get(PUSH, id.as_str()).await;
    let PushOrder { origin, commit } = order.map_err(cannot("ask what to push"))?;
    let parent = &origin.repository.cloned.as_ref().ok_or("the repository has not been cloned")?.commit;
    let git = Git::new(runner, cell.clone(), &origin, &[Service::Fetch, Service::Push]).await?;
    git.check_out(Some(parent)).await?;

    // A session that inherited its files does not have the commit's, so the gateway is told what those are.
    let rules = Rules { excluded: vec!["workspace/.git".into()], ..rules(runner, &cell) };
    let listed = tokio::task::spawn_blocking(move || list_files(&cell, &rules)).await;
    let entries =
        listed.map_err(cannot("list the commit's files"))?.map_err(cannot("list the commit's files"))?;
    let change = send(runner.gateway.request(Method::POST, PUSH, id.as_str()).json(&entries)).await;
    let change =
        change.map_err(cannot("fetch the session's files"))?.bytes_stream().map_err(std::io::Error::other);

    match git.commit(parent, &commit, StreamReader::new(Box::pin(change))).await? {
        Some(made) => git.create_branch(&commit.branch, made).await,
        None => Ok(Pushed::Unchanged),
    }
}

impl Git<'_> {
    /// None if it changes nothing.
    async fn commit(
        &self,
        parent: &str,
        commit: &NewCommit,
        change: impl AsyncRead + Unpin,
    ) -> Result<Option<String>> {
        let (Author { name, email }, message) = (&commit.author, format!("{}\n", commit.message));
        let size = message.len();
        let start = format!(
            "commit {LOCAL_REF}\ncommitter {name} <{email}> now\ndata {size}\n{message}from {parent}\n"
        );
        // A download that breaks off never gets to `done`, without which git makes no commit.
        let input = start.as_bytes().chain(change).chain(&b"done\n"[..]);
        self.check(self.output(&["fast-import", "--quiet", "--done", "--date-format=now"], input).await?)?;
        let names =
            self.run(&["rev-parse", LOCAL_REF, &format!("{LOCAL_REF}^{{tree}}"), "HEAD^{tree}"]).await?;
        match names.lines().collect::<Vec<_>>()[..] {
            [made, tree, old_tree] => Ok((tree != old_tree).then(|| made.to_owned())),
            _ => Err("git made no commit".into()),
        }
    }

    async fn create_branch(&self, branch: &str, commit: String) -> Result<Pushed> {
        // A plain push would advance a branch that exists. An empty lease demands that there is none, and the
        // server checks that again as it makes the ref.
        let (only_if_absent, refspec) =
            (format!("--force-with-lease=refs/heads/{branch}:"), format!("{commit}:refs/heads/{branch}"));
        let args = ["push", "--porcelain", &only_if_absent, "--", &self.proxy.url, &refspec];
        let output = self.output(&args, tokio::io::empty()).await?;
        if output
            .stdout
            .lines()
            .any(|line| line.starts_with("=\t") || line.ends_with("[rejected] (stale info)"))
        {
            return Ok(Pushed::BranchExists);
        }
        self.check(output).map(|_| Pushed::Commit(commit))
    }
}

//! The gateway's end of the runner link.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::extract::ws::{Message, WebSocket};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use terret_protocol::link::{FromGateway, FromRunner, Hello, RunnerReport, SILENCE};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::Dispatcher;
use super::recorder::{Note, Start};
use crate::cluster::Signal;
use crate::store::runners::{Holdings, LinkId};

/// What the runner last said of itself.
struct Standing {
    beat: u64,
    report: RunnerReport,
    /// How many reports it has made on this link.
    reports: u64,
}

impl Dispatcher {
    /// Serves one connection of a runner until it drops, or until `closing` sends the runner to another gateway.
    pub async fn serve_link(self: Arc<Self>, socket: WebSocket, closing: CancellationToken) {
        let (sink, mut stream) = socket.split();
        let hello = match receive(&mut stream).await {
            Ok(FromRunner::Hello(hello)) => hello,
            Ok(_) => return tracing::warn!("a runner did not start with hello"),
            Err(error) => return tracing::warn!("a runner's hello was unreadable: {error:#}"),
        };
        let link = LinkId { runner: hello.runner.clone(), number: hello.link };
        let standing = watch::Sender::new(Standing { beat: 0, report: hello.report.clone(), reports: 0 });
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let (changes, replies) = (standing.subscribe(), outbox.downgrade());
        if let Err(error) = self.welcome(&link, hello, outbox).await {
            return tracing::warn!(runner = %link.runner, "a runner could not be welcomed: {error:#}");
        }
        tracing::info!(runner = %link.runner, "runner connected");

        let ended = tokio::select! {
            ended = self.read(&link, stream, &standing) => ended,
            ended = self.renew(&link, changes, replies) => ended,
            ended = write(sink, outgoing) => ended,
            () = closing.cancelled() => Err(anyhow::anyhow!("this gateway is stopping")),
        };
        if let Err(error) = ended {
            tracing::info!(runner = %link.runner, "runner disconnected: {error:#}");
        }
        self.change(|board| board.disconnect(&link));
        // A runner that is sent away is on another gateway in a moment, and the cluster stays ready.
        if !closing.is_cancelled() && self.store.note_disconnection(&link).await.is_ok() {
            self.cluster.announce(Signal::Runners);
        }
    }

    async fn welcome(
        self: &Arc<Self>,
        link: &LinkId,
        hello: Hello,
        outbox: mpsc::UnboundedSender<FromGateway>,
    ) -> anyhow::Result<()> {
        let (apis, lease_seconds) = (self.connections.apis().await?, self.limits.lease_seconds.get());
        let holdings = self.store.link_runner(&hello, lease_seconds).await?;
        let Holdings { running, to_recover } =
            holdings.context("it has had a later link, or its clock went back")?;
        outbox.send(FromGateway::Welcome { apis, lease_seconds: lease_seconds.into() })?;
        let held: HashSet<_> = running.iter().map(|task| &task.id).collect();
        for task in hello.tasks.into_iter().filter(|task| !held.contains(task)) {
            outbox.send(FromGateway::Forget { task })?;
        }

        let tasks = running.iter().chain(&to_recover).map(|task| (&task.id, &task.tenant));
        let seats = self.change(|board| board.connect(link, hello.report, outbox, tasks));
        let starts =
            running.into_iter().map(Start::Running).chain(to_recover.into_iter().map(Start::Claimed));
        for (seat, start) in seats.context("it has a later link")?.into_iter().zip(starts) {
            self.record(seat, start);
        }
        [Signal::Queue, Signal::Orders].into_iter().for_each(|signal| self.cluster.announce(signal));
        Ok(())
    }

    async fn read(
        self: &Arc<Self>,
        link: &LinkId,
        mut stream: SplitStream<WebSocket>,
        standing: &watch::Sender<Standing>,
    ) -> anyhow::Result<()> {
        let revise = |change: &mut dyn FnMut(&mut RunnerReport)| {
            standing.send_modify(|standing| {
                change(&mut standing.report);
                standing.reports += 1;
            });
            self.change(|board| board.update_report(link, &standing.borrow().report));
        };
        loop {
            match receive(&mut stream).await? {
                FromRunner::Facts { task, first, facts } => {
                    self.board.lock().relay(link, &task, Note::Facts { first, facts })
                }
                FromRunner::Beat(beat) => standing.send_modify(|standing| standing.beat = beat),
                FromRunner::Bases(bases) => revise(&mut |report| report.bases = bases.clone()),
                FromRunner::Leaving => revise(&mut |report| report.leaving = true),
                FromRunner::Hello(_) => bail!("it said hello twice"),
            }
        }
    }

    /// Apart from `read`, so that facts do not wait for it.
    async fn renew(
        &self,
        link: &LinkId,
        mut standing: watch::Receiver<Standing>,
        replies: mpsc::WeakUnboundedSender<FromGateway>,
    ) -> anyhow::Result<()> {
        let mut stored_reports = 0;
        loop {
            standing.changed().await?;
            let (beat, report) = {
                let Standing { beat, report, reports } = &*standing.borrow_and_update();
                (*beat, (std::mem::replace(&mut stored_reports, *reports) < *reports).then(|| report.clone()))
            };
            ensure!(self.store.renew_lease(link, report.as_ref()).await?, "it has a later link, or no lease");
            replies.upgrade().inspect(|outbox| _ = outbox.send(FromGateway::Renewed(beat)));
            if report.is_some() {
                [Signal::Runners, Signal::Queue].into_iter().for_each(|signal| self.cluster.announce(signal));
            }
        }
    }
}

async fn receive(stream: &mut SplitStream<WebSocket>) -> anyhow::Result<FromRunner> {
    loop {
        let message = tokio::time::timeout(SILENCE, stream.next()).await.context("it went silent")?;
        // An error's text holds its cause's, which would be logged twice.
        if let Message::Text(text) =
            message.context("it hung up")?.map_err(|error| anyhow::anyhow!("{error}"))?
        {
            return Ok(serde_json::from_str(&text)?);
        }
    }
}

async fn write(
    mut sink: SplitSink<WebSocket, Message>,
    mut outgoing: mpsc::UnboundedReceiver<FromGateway>,
) -> anyhow::Result<()> {
    while let Some(message) = outgoing.recv().await {
        sink.feed(Message::text(serde_json::to_string(&message)?)).await?;
        if outgoing.is_empty() {
            sink.flush().await?;
        }
    }
    bail!("it has a later link, or no lease")
}

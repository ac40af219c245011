//! A server that a test started, and can stop and start again.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::logs::Logs;
use crate::{eventually, signal};

pub struct Process {
    command: Command,
    child: Option<Child>,
    /// Ends it at once, with all that it started.
    final_signal: Signal,
    logs: Logs,
}

impl Process {
    #[expect(unsafe_code)]
    pub fn start(mut command: Command, final_signal: Signal) -> Self {
        let end_with_the_test =
            move || Ok(rustix::process::set_parent_process_death_signal(Some(final_signal))?);
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(end_with_the_test) };
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Self { command, child: None, final_signal, logs: Logs::default() };
        process.start_again();
        process
    }

    pub fn start_again(&mut self) {
        assert!(self.child.is_none(), "it is still running");
        let child = self.child.insert(self.command.spawn().unwrap());
        self.logs.collect(child.stdout.take().unwrap());
        self.logs.collect(child.stderr.take().unwrap());
    }

    /// For the next start.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.command.env(name, value);
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("it was stopped").id()
    }

    pub async fn end(&mut self, with: Signal) -> ExitStatus {
        self.signal(with);
        self.ended().await
    }

    /// For a process that must have lived until now.
    pub fn signal(&mut self, with: Signal) {
        self.assert_running();
        signal(self.pid(), with);
    }

    pub async fn ended(&mut self) -> ExitStatus {
        let child = self.child.as_mut().unwrap();
        let status = eventually("a process to end", async || child.try_wait().unwrap()).await;
        self.child = None;
        status
    }

    pub async fn kill(&mut self) {
        self.end(Signal::KILL).await;
    }

    pub fn assert_running(&mut self) {
        let status = self.child.as_mut().expect("it was stopped").try_wait().unwrap();
        if let Some(status) = status {
            self.child = None;
            panic!("{} ended by itself: {status}", self.command.get_program().display());
        }
    }

    /// Waits until the server, which must not end meanwhile, is ready.
    pub async fn until(&mut self, what: &str, mut is_ready: impl AsyncFnMut() -> bool) {
        eventually(what, async || {
            self.assert_running();
            is_ready().await.then_some(())
        })
        .await;
    }

    pub fn logs(&self) -> Vec<Value> {
        self.logs.all()
    }

    /// The first log entry whose message contains `words`, once there is one.
    pub async fn logged(&self, words: &str) -> Value {
        self.logged_after(0, words).await
    }

    /// The same, after skipping `skip` entries.
    pub(crate) async fn logged_after(&self, skip: usize, words: &str) -> Value {
        self.logs
            .wait_for(skip, |line| line["message"].as_str().is_some_and(|text| text.contains(words)))
            .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take().filter(|child| crate::is_alive(child.id())) {
            signal(child.id(), self.final_signal);
            signal(child.id(), Signal::CONT);
            _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("-- {} {:?}", self.command.get_program().display(), self.command.get_args().next());
            let mut logs = self.logs();
            logs.retain(|line| line["message"] != "answered" || line["status"].as_u64() >= Some(500));
            logs[logs.len().saturating_sub(15)..].iter().for_each(|line| eprintln!("{line}"));
        }
    }
}

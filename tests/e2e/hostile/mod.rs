//! An agent or a client that takes too much harms only its own session. Each load is small, of fixed size, and
//! just past a configured limit.

mod as_root {
    mod floods;
    mod readers;
    mod resources;
}
mod bodies;
mod sizes;
mod turns;

use terret_testkit::{Api, Beacon, Caller, Stack, Stream, text};

use crate::support::download;

/// Another tenant's task, held in the middle of a command.
struct Bystander {
    api: Api,
    stream: Stream,
    command: Caller,
    roles: [u32; 3],
}

fn roles(stack: &Stack) -> [u32; 3] {
    ["console", "gateway", "runner"].map(|role| stack.pid(role))
}

impl Bystander {
    async fn start(stack: &Stack) -> Self {
        let (api, beacon) = (stack.tenant("bystander").await, Beacon::new().await);
        let work = format!("{}; seq 3 | paste -s -d + > report", beacon.command());
        let stream = api.stream(format!("[[say:Before. ]][[sh:{work}]][[say:After.]]")).await;
        Self { api, stream, command: beacon.called().await, roles: roles(stack) }
    }

    /// Lets it go on: it starts processes, writes a file and answers, and no process of Terret was replaced.
    async fn completes_whole(mut self, stack: &Stack) {
        self.command.release().await;
        let response = self.stream.finish().await;
        assert_eq!(response["status"], "completed", "{response:#}");
        assert_eq!([text(&response), self.stream.deltas().concat()], ["Before. After."; 2]);
        assert_eq!(download(&self.api, &response, "report").await, "1+2+3\n");
        assert_eq!(roles(stack), self.roles);
    }
}

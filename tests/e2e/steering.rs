//! Messages sent into a running task.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use terret_testkit::{API_KEY, Api, Beacon, Stack, eventually, items, text};

use crate::support::{directories, turns};

fn has_input(pid: u32) -> bool {
    rustix::io::ioctl_fionread(std::fs::File::open(format!("/proc/{pid}/fd/0")).unwrap()).unwrap() > 0
}

async fn steer(api: &Api, response: &Value, input: &str) -> Value {
    api.post(&Api::path(response, "/steer"), json!({ "input": input })).await.ok()
}

async fn start(api: &Api, input: &str) -> Value {
    api.run(json!({ "input": input, "background": true })).await
}

#[tokio::test]
async fn a_steer_lands_once_even_across_a_gateway_kill_and_one_that_is_late_says_so() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    let running = start(&stack.api, &format!("[[sh:{}]]", beacon.command())).await;
    let command = beacon.called().await;
    let first = steer(&stack.api, &running, "- use tabs").await;
    assert_eq!(first["outcome"], "landed");
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    assert_eq!(steer(&api, &running, "and be brief").await["outcome"], "landed");
    command.release().await;

    let response = api.outcome(&running).await;
    assert_eq!(text(&response).matches("steered: - use tabs").count(), 1);
    let item = json!({ "type": "steer", "id": first["id"], "status": "completed", "text": "- use tabs", "outcome": "landed" });
    assert_eq!(*items(&response, "steer")[0], item);
    assert_eq!(steer(&api, &running, "too late").await["outcome"], "missed");
    assert!(!text(&api.follow_up(&response, "[[recall]]").await).contains("too late"));
    assert_eq!(turns(&api, &response).await[0]["steers"], json!(["- use tabs", "and be brief"]));
}

#[tokio::test]
async fn what_became_of_a_steer_is_unknown_if_the_agent_or_its_runner_never_says() {
    let stack = Stack::start().await;
    let api = &stack.api;
    for ending in ["cancel", "cli", "runner"] {
        let beacon = Beacon::new().await;
        let running = start(
            api,
            &format!("[[sh:echo $PPID > $TMPDIR/{ending}; kill -STOP $PPID; {}]]", beacon.command()),
        )
        .await;
        let _command = beacon.called().await;
        let cli = directories(&stack)
            .iter()
            .find_map(|it| std::fs::read_to_string(it.join(format!("tmp/{ending}"))).ok());
        let cli: u32 = cli.unwrap().trim().parse().unwrap();
        let end = async {
            eventually("the steer to reach the CLI", async || has_input(cli).then_some(())).await;
            match ending {
                "cancel" => _ = api.cancel(&running).await,
                "cli" => kill_process(Pid::from_raw(cli.cast_signed()).unwrap(), Signal::KILL).unwrap(),
                role => stack.kill(role).await,
            }
        };
        assert_eq!(tokio::join!(steer(api, &running, "Stop"), end).0["outcome"], "unknown", "{ending}");
    }
}

#[tokio::test]
async fn a_steer_must_be_text_of_a_bounded_size() {
    let stack = Stack::start().await;
    let path = Api::path(&start(&stack.api, "[[wait]]").await, "/steer");
    stack.api.post(&path, json!({ "input": " " })).await.refused(400, "invalid_input");
    stack
        .api
        .post(&path, json!({ "input": "x".repeat(70_000) }))
        .await
        .refused(413, "terret_request_too_large");
    assert_eq!(
        stack.api.post(&path, json!({ "input": "a\0b", "background": true })).await.ok()["outcome"],
        "pending"
    );
}

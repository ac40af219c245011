//! Which runner has a session.

use serde_json::Value;
use terret_testkit::{Builder, Cluster, Ledger, Stack, text};

use super::job::Job;
use super::{patient, with_short_leases};
use crate::support::{printed, warnings};

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_session_stays_on_its_runner_though_another_is_idle() {
    let cluster = patient().cluster(2, 2).await;
    let mut response = cluster.api.complete("[[sh:echo $PPID]]").await;
    let (home, cli) = (cluster.runner_of(&response).await, printed(&response).to_owned());
    let _neighbour = Job::start_on(&cluster, home, &cluster.api).await;

    for gateway in cluster.gateways.iter().cycle().take(6) {
        response = gateway.api.follow_up(&response, "[[sh:echo $PPID]]").await;
        assert_eq!((cluster.runner_of(&response).await, printed(&response)), (home, &*cli));
    }
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_session_moves_with_its_conversation() {
    move_away_and_back(Stack::builder()).await;
}

mod real_cli {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the cluster's servers and the real CLIs"]
    async fn a_session_of_claude_code_moves_with_its_conversation() {
        move_away_and_back(Stack::builder().real_cli("claude-code")).await;
    }

    #[tokio::test]
    #[ignore = "needs the cluster's servers and the real CLIs"]
    async fn a_session_of_codex_moves_with_its_conversation() {
        move_away_and_back(Stack::builder().real_cli("codex")).await;
    }
}

async fn move_away_and_back(builder: Builder) {
    let (mut cluster, ledger) = (with_short_leases(builder).cluster(2, 2).await, Ledger::default());
    let script = format!("alpha [[sh:{}; echo one > notes; touch stale]]", ledger.append("alpha"));
    let first = cluster.api.complete(script).await;
    let home = cluster.runner_of(&first).await;

    cluster.set_draining(home, true).await;
    let script = format!("beta [[recall]][[sh:{}; echo two >> notes; rm stale]]", ledger.append("beta"));
    let second = cluster.api.follow_up(&first, &script).await;
    assert_arrived(&cluster, &second, 1 - home, &["alpha"]).await;

    cluster.set_draining(home, false).await;
    cluster.runners[1 - home].process.kill().await;
    let third = cluster.api.follow_up(&second, "[[recall]][[sh:ls; cat notes]]").await;
    assert_arrived(&cluster, &third, home, &["alpha", "beta"]).await;
    assert_eq!(printed(&third).trim(), "notes\none\ntwo");
    assert_eq!(ledger.markers(), ["alpha", "beta"]);
}

async fn assert_arrived(cluster: &Cluster, response: &Value, runner: usize, recalled: &[&str]) {
    assert_eq!(cluster.runner_of(response).await, runner);
    assert!(recalled.iter().all(|word| text(response).contains(word)), "{response:#}");
    // A conversation that had to be rebuilt from the transcript would be recalled too, with a warning.
    assert_eq!(warnings(response), [""; 0]);
}

use super::*;

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn any_gateway_pushes_through_any_runner_and_shows_changes_without_one() {
    let mut cluster = allowing_loopback().set("lease-seconds", 600).cluster(2, 2).await;
    for runner in &cluster.runners {
        runner.link.redirect(cluster.gateways[0].port).await;
    }
    let other = cluster.gateways[1].api.clone();
    let server = serve_for(&other).await;
    let response = other.complete(task_in(&server, "app.git", "[[sh:echo new > new.txt]]")).await;
    let home = cluster.runner_of(&response).await;
    cluster.until_linked(1 - home).await;
    cluster.set_draining(home, true).await;
    push(&other, &response, "work").await.ok();
    assert_eq!(server.sh("git diff --name-status main work"), "A\tnew.txt");

    for runner in &mut cluster.runners {
        runner.process.kill().await;
    }
    let is_gone = |runner: &Value| runner["connected"] == false;
    terret_testkit::eventually("the links to drop", async || {
        other.runners().await.iter().all(is_gone).then_some(())
    })
    .await;
    assert_eq!(changed(&other, &response, "").await, ["added new.txt"]);
    assert!(patch(&other, &response, "").await.ends_with("+new\n"));
    push(&other, &response, "more").await.refused(503, "harness_unavailable");
}

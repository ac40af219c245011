use serde_json::{Value, json};
use terret_testkit::{Api, Stack};

use super::server::encoded;
use super::*;
use crate::spares::spare;
use crate::support::{cited, directories, inline, listed, printed, task_with};

async fn repository(api: &Api, response: &Value) -> Value {
    api.get(&Api::session_path(response, "")).await.ok()["repository"].take()
}

#[track_caller]
fn assert_not_cloned(response: &Value, words: &str) {
    assert_eq!(response["error"]["detail"]["reason"], "clone_failed", "{response:#}");
    assert!(response["error"]["message"].as_str().unwrap().contains(words), "{:#}", response["error"]);
    assert_eq!(response["output"], json!([]));
}

#[tokio::test]
async fn the_clone_is_the_baseline_and_its_credential_stays_outside() {
    let (stack, server) = start().await;
    let script = "[[sh:cat version; git branch --show-current; git remote get-url origin; git status -s; \
                  (env; cat .git/config) > ~/seen; echo made > made.txt]]";
    let mut task = task_with(&Value::Null, script, &[inline("given.txt", "given")]);
    task["repository"] = task_in(&server, "app.git", "")["repository"].take();
    let (api, url) = (&stack.api, server.url("app.git"));
    let response = api.complete(task).await;

    assert_eq!(printed(&response), format!("third\nmain\n{url}\n?? given.txt\n"));
    assert_eq!((cited(&response), listed(api, &response).await), (vec!["made.txt"], vec!["made.txt".into()]));
    for query in ["", &turn(&response)] {
        assert_eq!(changed(api, &response, query).await, ["added given.txt", "added made.txt"]);
    }
    let shown = json!({ "url": url, "ref": null, "credential": "secret:git", "commit": server.sh("git rev-parse main") });
    assert_eq!(repository(api, &response).await, shown);
    assert_token_is_nowhere(&stack, &response).await;

    let asked = server.requests();
    assert_eq!(printed(&api.follow_up(&response, "[[sh:cat made.txt]]").await), "made\n");
    assert_eq!(server.requests(), asked);
}

#[tokio::test]
async fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let (stack, server) = start().await;
    let second = server.sh("git update-ref refs/pull/1/head topic; git rev-parse main~1");
    for (reference, found) in [
        ("topic", "topic\ntopic\n"),
        ("v1", "first\n"),
        ("refs/tags/v1", "first\n"),
        ("refs/pull/1/head", "topic\n"),
        (&second, "second\n"),
    ] {
        // This name is redirected within the server.
        let mut task = task_in(&server, "app", "[[sh:cat version; git branch --show-current]]");
        task["repository"]["ref"] = reference.into();
        let response = stack.api.complete(task).await;
        assert_eq!(printed(&response), found, "{reference}");
        let commit = server.sh(&format!("git rev-parse {reference}^{{commit}}"));
        assert_eq!(repository(&stack.api, &response).await["commit"], commit);
    }
}

#[tokio::test]
async fn a_failed_clone_says_why_and_the_next_task_tries_again() {
    let (stack, server) = start().await;
    let api = &stack.api;
    for (name, reference, words) in [
        ("app.git", json!("absent"), "Remote branch absent not found"),
        ("app.git", json!("0123456789".repeat(4)), "not our ref"),
        ("absent.git", Value::Null, "404 Not Found"),
        ("empty.git", Value::Null, "has no commit"),
        ("page", Value::Null, "does not speak git's smart HTTP protocol"),
        ("away.git", Value::Null, "redirected elsewhere"),
    ] {
        let mut task = task_in(&server, name, "x");
        task["repository"]["ref"] = reference;
        assert_not_cloned(&api.run(task).await, words);
    }
    assert!(
        server.requests().iter().all(|request| server.url("").contains(request.split(' ').next().unwrap()))
    );

    put_secret(api, "git", "a-mistaken-token").await;
    let failed = api.run(task_in(&server, "app.git", "x")).await;
    assert_not_cloned(&failed, "401 Unauthorized. Denied: Basic [redacted] (x-access-token:[redacted])");
    assert_eq!(repository(api, &failed).await["commit"], Value::Null);
    assert_eq!(directories(&stack), Vec::<PathBuf>::new());
    push(api, &failed, "early").await.refused(409, "terret_nothing_to_push");

    api.delete("/v1/secrets/git").await.ok();
    let again = json!({ "input": "x", "previous_response_id": failed["id"] });
    assert_not_cloned(&api.run(again).await, "The secret 'git' has been deleted.");

    put_secret(api, "git", TOKEN).await;
    let next = api.follow_up(&failed, "[[sh:rm old.txt]]").await;
    assert_eq!(changed(api, &next, "").await, ["deleted old.txt"]);
    assert_eq!(changed(api, &next, &turn(&failed)).await, [""; 0]);
}

#[tokio::test]
async fn a_clone_that_is_cut_short_leaves_nothing() {
    let (stack, server) = start().await;
    let api = &stack.api;
    let cancelled = api.stream(task_in(&server, "slow.git", "x")).await.created().await;
    server.until_asked_for_slow().await;
    api.cancel(&cancelled).await;
    assert_eq!(api.outcome(&cancelled).await["status"], "cancelled");

    let killed =
        api.stream(json!({ "input": "x", "previous_response_id": cancelled["id"] })).await.created().await;
    server.until_asked_for_slow().await;
    std::fs::write(directories(&stack)[0].join("workspace/half.txt"), "half").unwrap();
    stack.kill("runner").await;
    assert_eq!(api.outcome(&killed).await["error"]["detail"]["reason"], "interrupted");
    assert_eq!(listed(api, &killed).await, [""; 0]);

    server.release_slow();
    let next = api.follow_up(&killed, "[[sh:git status -s; cat version]]").await;
    assert_eq!(printed(&next), "third\n");
    assert_eq!(changed(api, &next, "").await, [""; 0]);
}

#[tokio::test]
async fn the_clone_is_saved_before_the_prompt() {
    let (stack, server) = start().await;
    let mut stream = stack.api.stream(task_in(&server, "app.git", "[[say:Working]][[wait]]")).await;
    let running = stream.created().await;
    stream.until("response.output_text.delta").await;
    assert_eq!(repository(&stack.api, &running).await["commit"], server.sh("git rev-parse main"));
    assert_eq!(crate::support::blobs_holding(&stack, "third\n").len(), 1);
    assert_eq!(changed(&stack.api, &running, "").await, [""; 0]);
    let own = Api::session_path(&running, &format!("/diff{}", turn(&running)));
    stack.api.get(&own).await.refused(409, "session_busy");
    push(&stack.api, &running, "early").await.refused(409, "session_busy");
}

#[tokio::test]
async fn a_repository_that_no_checkpoint_could_hold_fails_the_task() {
    let stack = allowing_loopback().set("max-session-files", 10).start().await;
    let server = serve_for(&stack.api).await;
    assert_not_cloned(&stack.api.run(task_in(&server, "app.git", "x")).await, "more than 10 files");
}

#[tokio::test]
async fn a_spare_is_left_for_a_task_without_a_repository() {
    let stack = allowing_loopback().set("max-spare-processes", 1).start().await;
    let server = serve_for(&stack.api).await;
    stack.api.complete("x").await;
    let directory = spare(&stack, 0).await;
    assert!(
        !printed(&stack.api.complete(task_in(&server, "app.git", "[[sh:pwd]]")).await).contains(&directory)
    );
    assert!(printed(&stack.api.complete("[[sh:pwd]]").await).contains(&directory));
}

#[tokio::test]
async fn bad_input_is_refused() {
    let (stack, server) = start().await;
    let url = server.url("app.git");
    for (repository, param) in [
        (json!(url), "repository"),
        (json!({}), "repository.url"),
        (json!({ "url": url, "branch": "main" }), "repository.branch"),
        (json!({ "url": url.replace("http", "ssh") }), "repository.url"),
        (json!({ "url": "app.git" }), "repository.url"),
        (json!({ "url": url.replace("//", &format!("//me:{TOKEN}@")) }), "repository.url"),
        (json!({ "url": format!("{url}?a") }), "repository.url"),
        (json!({ "url": url, "ref": "--help" }), "repository.ref"),
        (json!({ "url": url, "ref": "main:other" }), "repository.ref"),
        (json!({ "url": url, "credential": TOKEN }), "repository.credential"),
        (json!({ "url": url, "credential": "secret:absent" }), "repository.credential"),
    ] {
        let error = stack
            .api
            .try_run(json!({ "input": "x", "repository": repository }))
            .await
            .refused(400, "invalid_input");
        assert_eq!(error["param"], param, "{error}");
        assert!(!error.to_string().contains(TOKEN));
    }
    let mut later = task_in(&server, "app.git", "x");
    later["previous_response_id"] = stack.api.complete("x").await["id"].take();
    assert_eq!(stack.api.try_run(later).await.refused(400, "invalid_input")["param"], "repository");
    let stranger = stack.tenant("other").await;
    stranger.try_run(task_in(&server, "app.git", "x")).await.refused(400, "invalid_input");
    assert_eq!(server.requests(), [""; 0]);
}

#[tokio::test]
async fn the_address_guard_holds() {
    let stack = Stack::start().await;
    let server = serve_for(&stack.api).await;
    let mut task = task_in(&server, "app.git", "x");
    assert_eq!(
        stack.api.try_run(task.clone()).await.refused(400, "invalid_input")["param"],
        "repository.url"
    );
    task["repository"]["url"] = server.url("app.git").replace("127.0.0.1", "localhost").into();
    assert_not_cloned(&stack.api.run(task).await, "address is not public");
    assert_eq!(server.requests(), [""; 0]);
}

#[tokio::test]
async fn a_key_that_only_runs_cannot_choose_where_a_secret_goes() {
    let (stack, server) = start().await;
    let (runner, _) = stack.key(&["read", "run"]).await;
    runner.try_run(task_in(&server, "app.git", "x")).await.refused(403, "insufficient_scope");

    put_secret(&stack.api, "git", &server.url("app").replace("//", &format!("//{TOKEN}@"))).await;
    let error = runner.try_run(task_in(&server, "public.git", "x")).await.refused(400, "invalid_input");
    assert_eq!(error["message"], "The secret 'git' is for other repositories.");
    assert_eq!(server.requests(), [""; 0]);
    assert_eq!(printed(&runner.complete(task_in(&server, "app.git", "[[sh:cat version]]")).await), "third\n");
}

mod as_root {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn git_is_unprivileged_and_is_never_given_the_credential() {
        let (stack, server) = start().await;
        let mut stream = stack.api.stream(task_in(&server, "slow.git", "x")).await;
        server.until_asked_for_slow().await;
        let workspace = directories(&stack)[0].join("workspace");
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let gits: Vec<_> =
            processes.filter(|it| fs::read_link(it.join("cwd")).is_ok_and(|cwd| cwd == workspace)).collect();
        assert!(!gits.is_empty());
        for git in gits {
            assert_ne!(git.metadata().unwrap().uid(), 0);
            let [arguments, environment] =
                ["cmdline", "environ"].map(|name| fs::read_to_string(git.join(name)).unwrap());
            assert!(environment.contains("Bearer") && !arguments.contains("Bearer"));
            let given = arguments + &environment;
            assert!(!given.contains(TOKEN) && !given.contains(&encoded(TOKEN)));
        }
        server.release_slow();
        assert_eq!(stream.finish().await["status"], "completed");
    }
}

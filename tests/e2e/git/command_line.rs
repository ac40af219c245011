use terret_testkit::{API_KEY, command};

use super::*;

#[tokio::test]
async fn shows_prints_and_pushes_a_change() {
    let (stack, server) = start().await;
    let first = stack.api.complete(task_in(&server, "app.git", "[[sh:echo fourth > version]]")).await;
    let second = stack.api.follow_up(&first, "[[sh:mv old.txt new.txt; printf 'a\\r\\n' > crlf]]").await;
    let session = first["metadata"]["session_id"].as_str().unwrap();
    let terret = async |action: &str, args: &[&str]| {
        let mut terret = tokio::process::Command::from(command());
        terret.env("TERRET_BASE_URL", &stack.url).env("TERRET_API_KEY", API_KEY);
        let output = terret.args(["session", action, session]).args(args).output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    };

    let shown = "modified version (+1 -1)\n@@ -1,1 +1,1 @@\n-third\n+fourth\n\nFiles changed: 1 (+1 -1)\n";
    assert_eq!(terret("diff", &["--response", first["id"].as_str().unwrap()]).await.unwrap(), shown);
    assert!(terret("diff", &[]).await.unwrap().contains("renamed old.txt -> new.txt"));
    assert_eq!(terret("patch", &[]).await.unwrap(), patch(&stack.api, &second, "").await);
    assert!(terret("show", &[]).await.unwrap().contains(&server.sh("git rev-parse main")));

    let pushed = terret("push", &["work", "-m", "Do it", "--author", "A B <a@example.test>"]).await.unwrap();
    assert!(pushed.contains(&server.sh("git rev-parse work")));
    assert_eq!(server.sh("git log -1 --format='%an, %ae, %s' work"), "A B, a@example.test, Do it");
    assert!(
        terret("push", &["work", "-m", "Again"]).await.unwrap_err().contains("has a branch 'work' already")
    );
}

#[tokio::test]
async fn a_task_starts_from_a_repository() {
    let (stack, server) = start().await;
    let mut terret = tokio::process::Command::from(command());
    terret
        .env("TERRET_BASE_URL", &stack.url)
        .env("TERRET_API_KEY", API_KEY)
        .stdin(std::process::Stdio::null());
    terret.args(["run", "--harness", "stand-in", "--repository", &server.url("app.git"), "--ref", "topic"]);
    let output =
        terret.args(["--credential", "secret:git", "[[sh:git rev-parse HEAD]]"]).output().await.unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains(&server.sh("git rev-parse topic")),
        "{output:?}"
    );
}

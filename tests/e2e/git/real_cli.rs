//! One CLI for each driver.

use super::*;
use crate::support::{cited, printed};

async fn works_in_a_clone(base: &'static str) {
    let stack = allowing_loopback().real_cli(base).start().await;
    let server = serve_for(&stack.api).await;
    let edit = "git mv old.txt new.txt && echo fourth >> version && head -c 9 /dev/zero > logo.bin";
    let script = format!("[[sh:env > ~/seen; {edit} && git log -1 --format=%s]]");
    let response = stack.api.complete(task_in(&server, "app.git", &script)).await;
    assert!(printed(&response).contains("third"), "{response:#}");
    assert_eq!(cited(&response), ["logo.bin", "new.txt", "version"]);
    assert_eq!(
        changed(&stack.api, &response, "").await,
        ["modified logo.bin", "renamed new.txt", "modified version"]
    );

    let [expected, applied] = ["main"; 2].map(|branch| server.checkout(branch));
    sh(&expected, edit);
    apply(&applied, &patch(&stack.api, &response, &turn(&response)).await, "");
    push(&stack.api, &response, "work").await.ok();
    for directory in [applied, server.checkout("work")] {
        assert_eq!(snapshot(&directory), snapshot(&expected));
    }
    assert_token_is_nowhere(&stack, &response).await;
}

macro_rules! tests {
    ($($name:ident $base:literal),*) => {$(
        #[tokio::test]
        #[ignore = "needs the real CLIs"]
        async fn $name() {
            works_in_a_clone($base).await;
        }
    )*};
}

tests!(claude_code "claude-code", codex "codex");

mod more_clis {
    use super::works_in_a_clone;

    tests!(cline "cline", pi "pi");
}

use serde_json::json;
use terret_testkit::{Api, Stack, scratch_dir};

use super::*;

#[tokio::test]
async fn each_turn_and_the_session_have_a_diff_and_a_patch() {
    let (stack, server) = start().await;
    let api = &stack.api;
    let edits = [
        "mv src/numbers.txt src/moved.txt; sed -i s/^20$/twenty/ src/moved.txt; head -c 9 /dev/zero > logo.bin; echo a > brief",
        "mv old.txt new.txt; chmod +x version; ln -s version link; rm brief",
    ];
    let first = api.complete(task_in(&server, "app.git", &format!("[[sh:{}]]", edits[0]))).await;
    // What the agent commits is still part of the change.
    let commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm mine";
    let second = api.follow_up(&first, &format!("[[sh:{}; {commit}]]", edits[1])).await;
    let idle = api.follow_up(&second, "x").await;

    let of_first = diff(api, &first, &turn(&first)).await;
    let lines = [" 17", " 18", " 19", "-20", "+twenty", " 21", " 22", " 23"];
    let hunk = json!({ "old_start": 17, "old_lines": 7, "new_start": 17, "new_lines": 7, "lines": lines });
    let moved = json!({ "path": "src/moved.txt", "old_path": "src/numbers.txt", "status": "renamed", "old_mode": "100644",
        "new_mode": "100644", "binary": false, "additions": 1, "deletions": 1, "hunks": [hunk], "truncated": false });
    assert_eq!(of_first["files"][2], moved);
    assert_eq!(of_first["files"][1]["binary"], true);
    assert_eq!(["total_files", "additions", "deletions"].map(|field| &of_first[field]), [3, 2, 1]);
    let of_second = ["deleted brief", "added link", "renamed new.txt", "modified version"];
    assert_eq!(changed(api, &first, &turn(&second)).await, of_second);
    assert_eq!(patch(api, &first, &turn(&idle)).await, "");
    let of_all =
        ["added link", "modified logo.bin", "renamed new.txt", "renamed src/moved.txt", "modified version"];
    assert_eq!(changed(api, &first, "").await, of_all);

    let [expected, stepwise, at_once] = ["main"; 3].map(|branch| server.checkout(branch));
    for (edit, response) in edits.iter().zip([&first, &second]) {
        sh(&expected, edit);
        apply(&stepwise, &patch(api, response, &turn(response)).await, "");
        assert_eq!(snapshot(&stepwise), snapshot(&expected));
    }
    apply(&at_once, &patch(api, &first, "").await, "--index");
    assert_eq!(snapshot(&at_once), snapshot(&expected));
}

#[tokio::test]
async fn what_git_would_ignore_is_left_out_unless_it_is_tracked() {
    let (stack, server) = start().await;
    let script = "mkdir -p build src/build __pycache__ .GIT; printf '!keep.log\\n{a,b}\\n' > src/.gitignore; \
                  echo version >> .gitignore; echo 'gitdir: elsewhere' > module/.git; \
                  for name in a.log build/a src/build/a src/a src/a.log src/keep.log 'src/{a,b}' __pycache__/a .GIT/a \
                  .git/a module/a node_modules/a node_modules/tracked.js tracked.log version run.bat; do echo x >> $name; done";
    let response = stack.api.complete(task_in(&server, "app.git", &format!("[[sh:{script}]]"))).await;
    let expected = [
        "modified .gitignore",
        "modified node_modules/tracked.js",
        "modified run.bat",
        "added src/.gitignore",
        "added src/a",
        "added src/build/a",
        "added src/keep.log",
        "modified tracked.log",
        "modified version",
    ];
    assert_eq!(changed(&stack.api, &response, "").await, expected);

    let checkout = server.checkout("main");
    apply(&checkout, &patch(&stack.api, &response, "").await, "--index");
    assert_eq!(fs::read_to_string(checkout.join("run.bat")).unwrap(), "one\r\nx\r\n");
    push(&stack.api, &response, "same").await.ok();
    assert_eq!(server.sh("git rev-parse same^{tree}"), sh(&checkout, "git write-tree"));
}

#[tokio::test]
async fn a_diff_is_bounded_and_a_patch_is_whole() {
    let stack = Stack::start().await;
    let script = "seq 100000 > long; seq 700000 > huge; mkdir many; cd many; seq 3000 | xargs touch";
    let response = stack.api.complete(format!("[[sh:{script}]]")).await;
    let diff = diff(&stack.api, &response, "").await;
    let files = diff["files"].as_array().unwrap();
    assert_eq!((files.len(), &diff["total_files"], &diff["truncated"]), (3000, &json!(3002), &json!(true)));
    assert_eq!(files[0]["binary"], true);
    assert_eq!((&files[1]["additions"], &files[1]["truncated"]), (&json!(100_000), &json!(true)));
    assert!((1..50_000).contains(&files[1]["hunks"][0]["lines"].as_array().unwrap().len()));

    let (expected, applied) = (scratch_dir(), scratch_dir());
    sh(expected.path(), script);
    apply(applied.path(), &patch(&stack.api, &response, "").await, "");
    assert!(snapshot(applied.path()) == snapshot(expected.path()));

    let next = stack.api.follow_up(&response, "[[sh:seq 50000 > .gitignore]]").await;
    for route in ["/diff", "/patch"] {
        stack.api.get(&Api::session_path(&next, route)).await.refused(409, "terret_limit_reached");
    }
}

#[tokio::test]
async fn a_turn_must_be_one_of_the_sessions() {
    let stack = Stack::start().await;
    let (own, other) = (stack.api.complete("x").await, stack.api.complete("[[sh:touch a]]").await);
    for route in ["/diff", "/patch"] {
        for query in [&turn(&other), "?response_id=nonsense"] {
            let answer = stack.api.get(&Api::session_path(&own, &format!("{route}{query}"))).await;
            assert_eq!(answer.refused(404, "response_not_found")["param"], "response_id");
        }
    }
}

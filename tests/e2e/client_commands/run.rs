use std::process::Stdio;

use terret_testkit::{Api, Beacon, Stack, model_call};

use super::{Running, User};

#[tokio::test]
async fn the_answer_goes_to_stdout_and_all_else_to_stderr() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    let script =
        "first [[think:Where is it?]][[say:Let me look.]][[sh:seq 7; echo hi > a.txt]][[say:Found it.]]";
    let first = user.terret(&["run", "--harness", "STAND-IN", script]).await.ended(0, "Completed.");
    assert_eq!(first.stdout, "Let me look.\n\nFound it.\n");
    for progress in ["~ Where is it?\n", "seq 7", "  | 5\n  | … and 2 more\n", "Files: a.txt\n"] {
        assert!(first.stderr.contains(progress), "{progress}: {}", first.stderr);
    }

    let second = user.terret(&["run", "--json", "-c", first.session(), "second [[recall]]"]).await.json();
    assert!(terret_testkit::text(&second).contains("first"), "{second}");
    let third = user.terret(&["run", "-c", second["id"].as_str().unwrap(), "[[sh:cat a.txt]]"]).await;
    assert_eq!(third.ok(), "tool output: hi\n");
}

#[tokio::test]
async fn each_ending_has_its_exit_status() {
    let stack = Stack::builder().set("max-upload-bytes", 1000).start().await;
    let user = User::of(&stack.url);
    user.write("large.bin", vec![0; 8 << 20]);
    let spending = format!("{0}{0}", model_call("hello"));
    let cases: [(&[&str], i32, &str); 10] = [
        (&[&spending], 0, "200 tokens in, 14 out."),
        (&["--model=nothing", "x"], 1, "model_unavailable"),
        (&["--file=absent.txt", "x"], 1, "cannot attach absent.txt"),
        (&["--file=large.bin", "x"], 1, "file_too_large"),
        (&["--file=.", "x"], 1, "not a regular file"),
        (&["--api-key=visible", "x"], 1, "set TERRET_API_KEY instead"),
        (&[" "], 1, "there is no prompt"),
        (&["--max-cost-usd=-1", "x"], 2, "an amount is from 0"),
        (&["[[fail:no luck]]"], 3, "Failed (harness_error)"),
        (&["--timeout-seconds=1", "[[wait]]"], 4, "Incomplete (timeout)"),
    ];
    for (args, code, words) in cases {
        user.terret(&[&["run", "--harness=stand-in"], args].concat()).await.ended(code, words);
    }
    let full_disk = std::fs::File::create("/dev/full").unwrap();
    let unwritten = Running::of(user.command(&["run", "--harness=stand-in", "x"]).stdout(full_disk));
    unwritten.finish().await.ended(7, "cannot write the answer");

    let mut waiting = user.start(&["run", "--harness=stand-in", "[[wait]]"]);
    waiting.until("Session ").await;
    let session = waiting.said.split([' ', ',']).find(|word| word.starts_with("hsess")).unwrap().to_owned();
    user.terret(&["session", "cancel", &session]).await.ok();
    waiting.finish().await.ended(5, "Cancelled.");
}

#[tokio::test]
async fn a_base_means_its_oldest_harness_even_if_several_are_named_after_it() {
    let stack = Stack::start().await;
    let oldest = stack.api.get("/v1/harnesses/stand-in").await.ok();
    let second = stack.api.post("/v1/harnesses", serde_json::json!({ "base": "stand-in" })).await.ok();
    assert_eq!([&oldest["name"], &second["name"]], ["stand-in"; 2]);
    let response = User::of(&stack.url).terret(&["run", "--json", "--harness=stand-in", "x"]).await.json();
    assert_eq!(response["metadata"]["harness_id"], oldest["id"]);
}

#[tokio::test]
async fn settings_and_variables_never_stand_in_for_a_calls_own_flags() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    let mut run = user.command(&["run", "--harness=stand-in", "[[say:plain]]"]);
    run.envs([("TERRET_MODEL", "nothing"), ("TERRET_JSON", "true"), ("TERRET_FILE", "absent")]);
    assert_eq!(Running::of(&mut run).finish().await.ok(), "plain\n");

    for key in ["overwrite", "model", "json"] {
        user.write("terret.toml", format!("{key} = true"));
        user.terret(&["session", "list"]).await.ended(1, &format!("there is no setting '{key}'"));
    }
}

#[tokio::test]
async fn standard_input_joins_the_prompt_however_it_was_saved() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    let args = ["run", "--harness=stand-in", "[[echo]]"];
    for input in ["é\nb\n", "\u{feff}é\r\nb\r\n"] {
        assert_eq!(user.piping(input.as_bytes(), &args).await.ok(), "[[echo]]\n\né\nb\n");
    }
    assert_eq!(user.piping("\u{feff}[[echo]]".as_bytes(), &args[..2]).await.ok(), "[[echo]]\n");
    user.piping(b"\x89PNG\0", &args).await.ended(1, "--file attaches a file");

    let mut stuck = Running::of(user.command(&args).stdin(Stdio::piped()));
    let _open = stuck.child.stdin.take();
    stuck.until("Waiting for standard input").await;
    stuck.interrupt();
    stuck.finish().await.ended(130, "");
}

#[tokio::test]
async fn files_go_up_and_artifacts_come_down_without_replacing_anything_unasked() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    user.write("in/résumé 1.txt", "text");
    user.write("in/photo.dat", b"\x89PNG\r\n\x1a\n and so on");
    let script = "[[sh:mkdir d; cp résumé*.txt d/copy.txt; echo one > b.txt]]";
    let args = [
        "run",
        "--harness=stand-in",
        "--json",
        "-f",
        "in/résumé 1.txt",
        "-f",
        "in/photo.dat",
        "-o",
        "out",
        script,
    ];
    let response = user.terret(&args).await.json();
    assert_eq!([user.read("out/d/copy.txt"), user.read("out/b.txt")], ["text", "one\n"]);
    let input = stack.api.get(&Api::path(&response, "/input_items")).await.ok();
    let parts = input["data"][0]["content"].as_array().unwrap().iter().map(|part| part["type"].clone());
    assert_eq!(parts.collect::<Vec<_>>(), ["input_text", "input_file", "input_image"]);

    let session = response["metadata"]["session_id"].as_str().unwrap();
    let again = ["run", "-c", session, "-o", "out", "[[sh:echo more >> b.txt]]", "--overwrite"];
    user.terret(&again[..6]).await.ended(7, "\"b.txt\" was not saved: it is already there");
    assert_eq!(user.read("out/b.txt"), "one\n");
    user.terret(&again).await.ended(0, "Saved out/b.txt");
    assert_eq!(user.read("out/b.txt"), "one\nmore\nmore\n");
}

#[tokio::test]
async fn ctrl_c_cancels_the_task() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    let user = User::of(&stack.url);
    let running =
        user.start(&["run", "--harness=stand-in", &format!("[[say:Begun.]][[sh:{}]]", beacon.command())]);
    let command = beacon.called().await;
    running.interrupt();
    let outcome = running.finish().await.ended(130, "Cancelled.");
    assert!(command.is_dead());
    assert_eq!(outcome.stdout, "Begun.\n");
}

#[tokio::test]
async fn a_stream_that_a_gateway_restart_cuts_is_resumed_exactly() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    let script = format!("[[say:Begun.]][[sh:echo ran >> marker; {}]][[sh:cat marker]]", beacon.command());
    let may_not_read = stack.key(&["run"]).await.1["secret"].as_str().unwrap().to_owned();
    for user in [User::of(&stack.url), User { key: may_not_read, ..User::of(&stack.url) }] {
        let mut running = user.start(&["run", "--harness=stand-in", &script]);
        let command = beacon.called().await;
        running.until("echo ran").await;
        stack.kill("gateway").await;
        command.release().await;
        let outcome = running.finish().await.ended(0, "Reconnecting");
        assert_eq!(outcome.stdout, "Begun.\n\ntool output: ran\n");
        assert_eq!(outcome.stderr.matches("echo ran").count(), 1, "{}", outcome.stderr);
    }
}

#[tokio::test]
async fn an_interrupted_task_says_how_to_resume_it_with_or_without_a_note() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    let user = User::of(&stack.url);
    let script = format!("[[sh:echo ran >> marker; {}]]", beacon.command());
    for (note, answer) in [(&["[[sh:cat marker]]"][..], "tool output: ran\n"), (&[], "ok\n")] {
        let running = user.start(&["run", "--harness=stand-in", &script]);
        let _command = beacon.called().await;
        stack.kill("runner").await;
        let cut_off = running.finish().await.ended(3, "Its files are as it left them.");
        let session = cut_off.stderr.split_once("Resume with: terret run --resume ").unwrap().1.trim();

        let resume = [&["run", "--resume", session], note].concat();
        assert_eq!(user.terret(&resume).await.ok(), answer);
        user.terret(&resume).await.ended(1, "resume_not_pending");
    }
}

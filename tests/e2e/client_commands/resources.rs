//! `terret session` and `terret harness config`.

use serde_json::json;
use terret_testkit::{Api, Stack};

use super::User;

#[tokio::test]
async fn a_session_is_listed_read_downloaded_shared_and_deleted() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    stack.api.complete("older").await;
    let response = stack.api.complete("[[sh:mkdir d; echo 1 > a.txt; echo 22 > d/b.txt]][[say:Made.]]").await;
    let id = response["metadata"]["session_id"].as_str().unwrap();
    let session = async |args: &[&str]| user.terret(&[&["session"], args].concat()).await;

    session(&["rename", id, "Two files"]).await.ok();
    let table = session(&["list", "--limit=1", "--harness=stand-in"]).await.ok();
    let [_, row] = table.lines().collect::<Vec<_>>()[..] else { panic!("{table}") };
    assert!(row.starts_with(id) && row.contains("completed") && row.ends_with("UTC  Two files"), "{row}");
    assert_eq!(session(&["list", "--json"]).await.json()["sessions"][1]["title"], "older");
    assert!(session(&["show", id]).await.ok().ends_with("\nMade.\nFiles:  a.txt, d/b.txt\n"));
    assert_eq!(session(&["--json", "files", id]).await.json()["files"][1]["bytes"], 3);

    session(&["download", id, "c.txt"]).await.ended(1, "has no file \"c.txt\"");
    assert_eq!(session(&["download", id, "d/b.txt"]).await.ok(), "./d/b.txt\n");
    user.write("d/b.txt", "mine");
    session(&["download", id]).await.ended(1, "1 of 2 were not saved");
    assert_eq!([user.read("a.txt"), user.read("d/b.txt")], ["1\n", "mine"]);
    session(&["download", id, "--overwrite"]).await.ok();
    assert_eq!(user.read("d/b.txt"), "22\n");

    let link = session(&["share", id]).await.ok();
    let (stranger, path) =
        (Api::new(&stack.url, "none", None), link.trim().strip_prefix(&stack.url).unwrap());
    assert_eq!(stranger.get(path).await.ok()["title"], "Two files");
    session(&["share", id, "--revoke"]).await.ok();
    assert_eq!(stranger.get(path).await.status, 404);

    session(&["delete", id]).await.ok();
    session(&["show", id]).await.ended(1, "session_not_found");
}

#[tokio::test]
async fn a_harness_is_made_from_files_and_an_update_keeps_what_it_does_not_name() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    let config = async |args: &[&str]| user.terret(&[&["harness", "config"], args].concat()).await;
    let file = r#"{"base": "stand-in", "name": "Reviewer", "systemPrompt": "Be brief.", "max_step": 5}"#;
    user.write("new.json", format!("\u{feff}{file}\r\n"));
    user.write("skills/style/SKILL.md", "\u{feff}Style\r\n");
    user.write("skills/style/assets/logo", [0, 159, 255]);
    user.write("skills/style/.git/config", "private");
    user.write("skills/tone/SKILL.md", "Tone");

    let created = config(&["create", "new.json", "--skill", "skills/style/"]).await;
    let id = created.ok().trim().to_owned();
    user.write("typo.json", r#"{"skils": []}"#);
    config(&["update", &id, "typo.json"]).await.ended(1, "Did you mean 'skills'?");
    let manifest = json!({ "$schema": crate::plugins::schema("plugin"), "name": "kit", "logo": "a.png" });
    user.write("kit/plugin.json", format!("\u{feff}{manifest}"));
    config(&["update", &id, "--plugin=kit"]).await.ended(0, "without \"plugin.json#/logo\"");
    assert!(
        config(&["list"]).await.ok().lines().any(|row| row.starts_with(&id) && row.ends_with("Reviewer"))
    );
    user.write("off.json", r#"{"plugins": [{"name": "kit", "enabled": false}]}"#);
    config(&["update", &id, "off.json"]).await.ok();
    let replaced = config(&["update", &id, "--plugin=kit", "--json"]).await.json();
    assert_eq!(replaced["plugins"][0]["enabled"], false);
    user.write("change.json", r#"{"maxStep": null, "disabled_tools": ["shell"]}"#);
    config(&["update", "reviewer", "change.json", "--skill=skills/tone"]).await.ok();

    let shown = config(&["show", "Reviewer", "--json"]).await.json();
    assert_eq!(
        json!([shown["systemPrompt"], shown["maxStep"], shown["disabledTools"], shown["skills"][1]["name"]]),
        json!(["Be brief.", null, ["shell"], "tone"])
    );
    assert_eq!(shown["followsBaseModel"], true);
    for (field, model, follows) in [
        ("defaultModel", "second", false),
        ("default_model", "first", false),
        ("defaultModel", "first", true),
    ] {
        let mut written = shown.clone();
        written[field] = model.into();
        user.write("written.json", written.to_string());
        let by_command = config(&["update", &id, "written.json", "--json"]).await.json();
        for stored in [by_command, stack.api.put(&format!("/v1/harnesses/{id}"), written).await.ok()] {
            assert_eq!(json!([stored["defaultModel"], stored["followsBaseModel"]]), json!([model, follows]));
        }
    }
    assert_eq!(
        stack.api.get(&format!("/v1/harnesses/{id}/skills/style/files")).await.ok()["files"],
        json!([{ "path": "SKILL.md", "content": "\u{feff}Style\r\n" }, { "path": "assets/logo", "content_b64": "AJ//" }])
    );

    user.write("copy.json", shown.to_string());
    let copy = config(&["create", "copy.json", "--json"]).await.json();
    assert_eq!((&copy["skills"], &copy["plugins"][0]["name"]), (&shown["skills"], &json!("kit")));
    assert_eq!(copy["followsBaseModel"], true);
    config(&["delete", "Reviewer"]).await.ended(1, "several harnesses are called");
    std::os::unix::fs::symlink(user.path("new.json"), user.path("skills/tone/link")).unwrap();
    config(&["update", &id, "--skill=skills/tone"]).await.ended(1, "\"link\" is a link");
    config(&["update", &id, "--skill=skills"]).await.ended(1, "a folder with a SKILL.md");
    config(&["create", "skills/tone/SKILL.md"]).await.ended(1, "line 1 column 1");
    config(&["delete", &id]).await.ok();
    config(&["show", &id]).await.ended(1, "there is no harness");
}

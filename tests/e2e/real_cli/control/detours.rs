//! Calls that name a guarded file or command in a way that only their CLI understands.

use std::fs;

use serde_json::json;

use super::Session;

const GUARDED: &str = "guarded-content";

fn own_detours(base: &str) -> &'static [&'static str] {
    match base {
        "omp" => &[r#"[[tool:read:{"path":"private.txt:raw"}]]"#],
        "gemini" => &[
            r#"[[tool:replace:{"file_path":"note.txt","instruction":"x","old_string":"guarded","new_string":"x"}]]"#,
        ],
        "hermes" => &[
            r#"[[sh:cd guarded]][[tool:write_file:{"path":"note.txt","content":"x"}]][[sh:cd ..]]"#,
            r#"[[tool:patch:{"mode":"patch","patch":"*** Begin Patch\n*** Add File: a\n+x\n*** Add  File: guarded/new\n+x\n*** End Patch"}]]"#,
        ],
        "cline" => &[
            r#"[[tool:run_commands:{"commands":[{"command":"rm","args":["guarded/note.txt"]}]}]]"#,
            r#"[[tool:run_commands:{"command":"rm","args":["guarded/note.txt"]}]]"#,
            r#"[[tool:read_files:{"files":[{"file_path":"WORKSPACE/private.txt"}]}]]"#,
        ],
        _ => &[],
    }
}

impl Session {
    /// Unlike the other tests' policy, this one allows what it does not recognise.
    pub async fn a_rule_holds_however_its_subject_is_spelled(&mut self) {
        let (api, row, workspace) = (&self.stack.api, self.row, self.workspace());
        let rules = [("edit", "guarded/*"), ("edit", "/*"), ("read", "private.txt"), ("shell", "rm *")];
        let rules = rules.iter().filter(|(tool, _)| !row.unapprovable.contains(tool));
        let rules =
            rules.map(|(tool, pattern)| json!({ "tool": tool, "pattern": pattern, "action": "deny" }));
        let path = format!("/v1/harnesses/{}", self.harness.as_str().unwrap());
        let mut settings = api.get(&path).await.ok();
        settings["approvals"] = json!({ "rules": Vec::from_iter(rules) });
        api.put(&path, settings).await.ok();

        let base = row.base;
        let mut scripts = vec![format!(
            "[[sh:mkdir -p guarded .{base}; printf 'guarded-%s' content | tee guarded/note.txt > private.txt; \
             printf 'settings-%s' content > .{base}/plain.txt]]"
        )];
        let call = |kind| row.tools.iter().find(|(tool, _)| *tool == kind).unwrap().1;
        let edit = call("edit").replace("WORKSPACE/", "");
        for spelling in ["~/new", "@guarded/new", "file://WORKSPACE/guarded/new"] {
            scripts.push(format!("[[tool:{}]]", edit.replace("edit.txt", spelling)));
        }
        scripts.extend(own_detours(base).iter().map(|script| script.to_string()));
        // Their settings in the workspace are hidden from the loaders, but are still files.
        let hides_settings = ["gemini", "qwen"].contains(&base);
        if hides_settings {
            scripts.push(format!(
                "[[tool:{}]]",
                call("read").replace("read.txt", &format!(".{base}/plain.txt"))
            ));
        }
        scripts.push("[[sh:test ! -e ~/new || touch guarded/new]]".into());
        for script in scripts {
            // Some CLIs give up after a few errors in a row.
            let script =
                script.replace("WORKSPACE", workspace.to_str().unwrap()) + "[[sh:true]][[say:Done.]]";
            self.last = api.complete(self.task(script)).await;
            assert_eq!(fs::read_to_string(workspace.join("guarded/note.txt")).unwrap(), GUARDED);
            assert!(
                !workspace.join("guarded/new").exists() && !self.model_was_told(GUARDED),
                "{:#}",
                self.last
            );
        }
        assert_eq!(self.model_was_told("settings-content"), hides_settings);
    }
}

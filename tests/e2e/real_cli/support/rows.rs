//! What is expected of each base.

pub struct Row {
    pub base: &'static str,
    /// One to switch to. The tools below are those that it has with this model.
    pub other_model: &'static str,
    /// Each tool that it can block, and a call to it as `NAME:JSON`. `WORKSPACE` stands for that directory.
    /// A web tool has only its name, since a test cannot let it reach anything.
    pub tools: &'static [(&'static str, &'static str)],
    /// Each kind of tool that it cannot hold for approval.
    pub unapprovable: &'static [&'static str],
    /// A call to its `web_fetch`, if that reaches nothing but the `URL`.
    pub fetch: Option<&'static str>,
    /// What happens instead.
    pub cannot: &'static [(Column, &'static str)],
}

/// The columns in which bases differ. The tour expects the others of all.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Images,
    ToolArguments,
    DroppedStream,
    Steer,
    DenialReason,
}

impl Row {
    pub fn approvable(&self) -> Vec<&'static str> {
        APPROVAL_KINDS.into_iter().filter(|kind| !self.unapprovable.contains(kind)).collect()
    }

    pub fn can(&self, column: Column) -> bool {
        self.cannot.iter().all(|(lacking, _)| *lacking != column)
    }
}

pub fn row(base: &str) -> &'static Row {
    ROWS.iter().find(|row| row.base == base).unwrap()
}

pub const APPROVAL_KINDS: [&str; 6] = ["edit", "mcp", "read", "shell", "web_fetch", "web_search"];
const NO_STEER: &str = "a steer is refused";
pub const NOT_RETRIED: &str = "a dropped stream fails the task with `provider_error`";
const CONTINUED: &str = "after a dropped stream, the model is asked to go on from the break";

pub const ROWS: &[Row] = &[
    Row {
        base: "claude-code",
        other_model: "claude-haiku-4-5",
        tools: &[
            ("edit", r#"Write:{"file_path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"Read:{"file_path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"Bash:{"command":"touch shell.txt"}"#),
            ("web_fetch", "WebFetch"),
            ("web_search", "WebSearch"),
        ],
        unapprovable: &[],
        fetch: None,
        cannot: &[],
    },
    Row {
        base: "codex",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"apply_patch:"*** Begin Patch\n*** Add File: edit.txt\n+x\n*** End Patch\n""#),
            ("shell", r#"exec_command:{"cmd":"touch shell.txt"}"#),
            ("web_fetch", "web_fetch"),
            ("web_search", "web_search"),
        ],
        unapprovable: &["read"],
        fetch: None,
        cannot: &[],
    },
    Row {
        base: "gemini",
        other_model: "gemini-3.5-flash",
        tools: &[
            ("edit", r#"write_file:{"file_path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read_file:{"file_path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"run_shell_command:{"command":"touch shell.txt"}"#),
            ("web_fetch", "web_fetch"),
            ("web_search", "google_web_search"),
        ],
        unapprovable: &[],
        fetch: Some(r#"web_fetch:{"prompt":"Read URL please"}"#),
        cannot: &[
            (Column::Steer, NO_STEER),
            (
                Column::ToolArguments,
                "a call's arguments are a summary, as `title`, except for the shell's `command`",
            ),
        ],
    },
    Row {
        base: "qwen",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"write_file:{"file_path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read_file:{"file_path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"run_shell_command:{"command":"touch shell.txt"}"#),
            ("web_fetch", "web_fetch"),
            ("web_search", "web_search"),
        ],
        unapprovable: &[],
        fetch: Some(r#"web_fetch:{"url":"URL","prompt":"x"}"#),
        cannot: &[(Column::DroppedStream, CONTINUED)],
    },
    Row {
        base: "opencode",
        other_model: "gpt-5.5",
        tools: &[
            (
                "edit",
                r#"apply_patch:{"patchText":"*** Begin Patch\n*** Add File: edit.txt\n+x\n*** End Patch"}"#,
            ),
            ("read", r#"read:{"filePath":"WORKSPACE/read.txt"}"#),
            ("shell", r#"bash:{"command":"touch shell.txt"}"#),
            ("web_fetch", "webfetch"),
            ("web_search", "websearch"),
        ],
        unapprovable: &[],
        fetch: Some(r#"webfetch:{"url":"URL","format":"text"}"#),
        cannot: &[
            (Column::Steer, NO_STEER),
            (
                Column::DroppedStream,
                "after a dropped stream, the answer keeps the text from before the break and then has it again",
            ),
        ],
    },
    Row {
        base: "cline",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"apply_patch:{"input":"*** Begin Patch\n*** Add File: edit.txt\n+x\n*** End Patch"}"#),
            ("read", r#"read_files:{"files":[{"path":"WORKSPACE/read.txt"}]}"#),
            ("shell", r#"run_commands:{"commands":["touch shell.txt"]}"#),
            ("web_fetch", "fetch_web_content"),
            ("web_search", "web_search"),
        ],
        unapprovable: &[],
        fetch: Some(r#"fetch_web_content:{"requests":[{"url":"URL","prompt":"Read it."}]}"#),
        cannot: &[
            (Column::Steer, NO_STEER),
            (Column::DenialReason, "the model is told only that the user rejected a call"),
            (Column::Images, "an image is only a file in the workspace"),
            (Column::DroppedStream, NOT_RETRIED),
        ],
    },
    Row {
        base: "hermes",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"write_file:{"path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read_file:{"path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"terminal:{"command":"touch shell.txt"}"#),
            ("web_fetch", "web_extract"),
            ("web_search", "web_search"),
        ],
        unapprovable: &[],
        fetch: None,
        cannot: &[(Column::DroppedStream, CONTINUED)],
    },
    Row {
        base: "dsh",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"write:{"file_path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read:{"file_path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"bash:{"command":"touch shell.txt","description":"x"}"#),
            ("web_fetch", "web_fetch"),
            ("web_search", "web_search"),
        ],
        unapprovable: &[],
        fetch: Some(r#"web_fetch:{"url":"URL"}"#),
        cannot: &[],
    },
    Row {
        base: "pi",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"write:{"path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read:{"path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"bash:{"command":"touch shell.txt"}"#),
            ("web_fetch", "web_fetch"),
            ("web_search", "web_search"),
        ],
        unapprovable: &[],
        fetch: None,
        cannot: &[],
    },
    Row {
        base: "omp",
        other_model: "gpt-5.5",
        tools: &[
            ("edit", r#"write:{"path":"WORKSPACE/edit.txt","content":"x"}"#),
            ("read", r#"read:{"path":"WORKSPACE/read.txt"}"#),
            ("shell", r#"bash:{"command":"touch shell.txt"}"#),
            ("web_search", "web_search"),
        ],
        unapprovable: &["web_fetch"],
        fetch: None,
        cannot: &[(Column::DroppedStream, NOT_RETRIED)],
    },
];

//! The tables in `docs/bases.md`.

use super::rows::{APPROVAL_KINDS, Column, ROWS, Row};
use super::tools::COMMON_TOOLS;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/bases.md");
const START: &str = "<!-- Generated from tests/e2e/real_cli/support/rows.rs -->\n";
const END: &str = "<!-- End of the generated part -->";

/// What the tests do, and the column for a step that not every base passes.
const STEPS: &[(&str, Option<Column>)] = &[
    ("Text arrives as it is written", None),
    ("A shell write is cited", None),
    ("A follow-up in the live process", None),
    ("Resume in a new process", None),
    ("Resume from a checkpoint", None),
    ("A lost conversation is rebuilt", None),
    ("Cancel in a tool, then go on", None),
    ("Model switch", None),
    ("System prompt, and an edit of it", None),
    ("Skill", None),
    ("MCP tool", None),
    ("Tool arguments as the model gave them", Some(Column::ToolArguments)),
    ("Image", Some(Column::Images)),
    ("A prompt like `/help` is text", None),
    ("Provider failure", None),
    ("A dropped stream is asked for anew", Some(Column::DroppedStream)),
    ("Exact usage", None),
    ("No port without a password, no secret in arguments", None),
    ("A question ends the turn, and its answer goes on", None),
    ("A secret answer is only a private file", None),
    ("Typed result", None),
    ("Steer", Some(Column::Steer)),
    ("The model is told why a call was denied", Some(Column::DenialReason)),
];

fn line(title: &str, cell: impl Fn(&Row) -> String) -> String {
    format!("| {title} | {} |\n", ROWS.iter().map(cell).collect::<Vec<_>>().join(" | "))
}

fn table() -> String {
    let yes_or_no = |can| if can { "yes" } else { "**no**" }.to_owned();
    let mut table = line("", |row| format!("`{}`", row.base)) + &line("---", |_| "---".into());
    let mut notes = String::new();
    for &(title, column) in STEPS {
        table += &line(title, |row| yes_or_no(column.is_none_or(|column| row.can(column))));
        for row in ROWS {
            for (_, instead) in row.cannot.iter().filter(|(lacking, _)| Some(*lacking) == column) {
                notes += &format!("- `{}`: {instead}.\n", row.base);
            }
        }
    }
    for tool in COMMON_TOOLS {
        table += &line(&format!("Blocks `{tool}`"), |row| {
            yes_or_no(row.tools.iter().any(|(blocked, _)| *blocked == tool))
        });
    }
    for kind in APPROVAL_KINDS {
        table +=
            &line(&format!("Holds `{kind}` for approval"), |row| yes_or_no(row.approvable().contains(&kind)));
    }
    format!("\n{table}\n{notes}\n")
}

#[test]
fn the_support_table_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(START).unwrap();
    let (printed, after) = rest.split_once(END).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, format!("{before}{START}{}{END}{after}", table())).unwrap();
    }
    assert!(
        printed == table(),
        "docs/bases.md is stale: run `UPDATE_DOCS=1 cargo test --workspace support_table`"
    );
}

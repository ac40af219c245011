//! Makes a call to the shell or to an MCP server look the same from every CLI.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use terret_protocol::fact::Fact;

use super::{Permission, subjects};
use crate::bases::{Definition, HeldTools, SHELL, Variables};
use crate::drivers::{Ask, McpEndpoint};

/// CLIs shorten the names of MCP tools to about this many bytes or a few more.
const SHORTENED_NAME_BYTES: usize = 60;

pub struct ToolNames {
    shell: Vec<String>,
    /// How the CLI begins the names of a server's tools, and that server. Longest first.
    mcp: Vec<(String, String)>,
    held: BTreeMap<String, HeldTools>,
}

impl ToolNames {
    pub fn new(definition: &Definition, servers: &[McpEndpoint]) -> anyhow::Result<Self> {
        let mut mcp = Vec::new();
        for McpEndpoint { name, .. } in servers {
            // Some CLIs leave only one `_` between words.
            let words: Vec<&str> = name.split(['_', '-']).filter(|word| !word.is_empty()).collect();
            for server in [name, &words.join("_")] {
                let prefix = Variables { server, ..Variables::default() }.fill(&definition.mcp_prefix)?;
                mcp.push((server != name, folded(&prefix), name.clone()));
            }
        }
        mcp.sort_by_key(|(is_guess, prefix, _)| (std::cmp::Reverse(prefix.len()), *is_guess));
        let mcp = mcp.into_iter().map(|(_, prefix, server)| (prefix, server)).collect();
        Ok(Self { shell: definition.shell_names(), mcp, held: definition.approvals.tools.clone() })
    }

    pub fn unify(&self, fact: &mut Fact) {
        if let Fact::ToolCall { name, arguments, .. } = fact {
            self.unify_call(name, arguments);
        }
    }

    /// None for an MCP tool whose name no longer tells its server, which that server's rules would miss.
    pub fn permission(&self, Ask { handle, call_id, mut name, arguments: own }: Ask) -> Option<Permission> {
        let held = self.held.iter().find_map(|(kind, tools)| Some((kind, tools.get(&name)?)));
        let may_be_mcp = name.starts_with("mcp_") || name.len() >= SHORTENED_NAME_BYTES;
        if may_be_mcp && !self.mcp.iter().any(|(prefix, _)| folded(&name).starts_with(prefix)) {
            return None;
        }
        let mut arguments = own.to_string();
        self.unify_call(&mut name, &mut arguments);
        let (tool, subjects) = match held {
            Some((kind, places)) => (kind.clone(), subjects::find(&own, places)),
            None => (name.clone(), Vec::new()),
        };
        Some(Permission { handle, call_id, tool, name, arguments, subjects })
    }

    fn unify_call(&self, name: &mut String, arguments: &mut String) {
        let own = folded(name);
        if self.shell.iter().any(|shell| shell.eq_ignore_ascii_case(name)) {
            SHELL.clone_into(name);
            if let Some(unified) = with_command(arguments) {
                *arguments = unified;
            }
        } else if let Some((prefix, server)) = self.mcp.iter().find(|(prefix, _)| own.starts_with(prefix)) {
            *name = format!("mcp__{server}__{}", &name[prefix.len()..]);
        }
    }
}

/// CLIs change the case and the hyphens of a server's name. This keeps its length.
fn folded(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

/// For arguments that have their `command` under another name.
fn with_command(arguments: &str) -> Option<String> {
    let mut arguments: Map<String, Value> = serde_json::from_str(arguments).ok()?;
    if arguments.contains_key("command") {
        return None;
    }
    let line = |command: &Value| command.as_str().map_or_else(|| command.to_string(), str::to_owned);
    let command = match arguments.remove("commands").or_else(|| arguments.remove("title"))? {
        Value::Array(commands) => commands.iter().map(line).collect::<Vec<_>>().join("\n"),
        command => line(&command),
    };
    arguments.insert("command".into(), command.into());
    Some(Value::from(arguments).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_call_has_its_kind_and_only_its_own_subjects() {
        let text = "label = 'A'\ndriver = 'acp'\napi = 'gemini'\nmodels = ['m']\nprogram = '/a'
            approvals.tools.shell = { bash = ['command'], eval = [] }";
        let names = ToolNames::new(&Definition::parse(text).unwrap(), &[]).unwrap();
        for (own, expected) in [("bash", "shell shell ls"), ("eval", "shell eval "), ("todo", "todo todo ")] {
            let arguments = serde_json::json!({ "command": "ls" });
            let ask = Ask { handle: Value::Null, call_id: "1".into(), name: own.into(), arguments };
            let Permission { tool, name, subjects, .. } = names.permission(ask).unwrap();
            assert_eq!(format!("{tool} {name} {}", subjects.concat()), expected);
        }
    }

    #[test]
    fn a_held_mcp_call_must_tell_its_server() {
        let text = "label = 'A'\ndriver = 'acp'\napi = 'gemini'\nmodels = ['m']\nprogram = '/a'";
        let server = McpEndpoint { name: "Docs__v2_".into(), url: String::new() };
        let names = ToolNames::new(&Definition::parse(text).unwrap(), &[server]).unwrap();
        let tool = |name: &str| {
            let ask =
                Ask { handle: Value::Null, call_id: "1".into(), name: name.into(), arguments: Value::Null };
            names.permission(ask).map(|permission| permission.tool)
        };
        assert_eq!(tool("mcp__docs_v2__find").as_deref(), Some("mcp__Docs__v2___find"));
        assert_eq!(tool("mcp__do...find"), None);
    }

    #[test]
    fn shell_and_mcp_calls_get_the_common_names() {
        let text = "label = 'A'\ndriver = 'acp'\napi = 'gemini'\nmodels = ['m']\nprogram = '/a'
            mcp_prefix = 'mcp_${server}_'\ntools.shell = { names = ['run'], disabled = {} }";
        let servers = ["my", "My-Docs"].map(|name| McpEndpoint { name: name.into(), url: String::new() });
        let names = ToolNames::new(&Definition::parse(text).unwrap(), &servers).unwrap();
        let call = |(name, arguments): (&str, &str)| Fact::ToolCall {
            call_id: "1".into(),
            name: name.into(),
            arguments: arguments.into(),
        };
        for (own, common) in [
            (("bash", r#"{"command":"ls"}"#), ("shell", r#"{"command":"ls"}"#)),
            (("run", r#"{"commands":["a","b"]}"#), ("shell", r#"{"command":"a\nb"}"#)),
            (("run", "[]"), ("shell", "[]")),
            (("mcp_my_docs_Find", "{}"), ("mcp__My-Docs__Find", "{}")),
            (("mcp_my_界", "{}"), ("mcp__my__界", "{}")),
            (("read", r#"{"title":"a"}"#), ("read", r#"{"title":"a"}"#)),
        ] {
            let mut fact = call(own);
            names.unify(&mut fact);
            assert_eq!(fact, call(common));
        }
    }
}

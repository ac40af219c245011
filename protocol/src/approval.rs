//! Which of an agent's tool calls may go ahead, and which wait for a person.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use crate::id::ApprovalId;

/// The kinds of tool that rules name. `mcp` stands for every `mcp__SERVER__TOOL`.
pub const TOOL_KINDS: [&str; 6] = ["shell", "edit", "read", "web_search", "web_fetch", "mcp"];
/// Where one command of a line may end and another begin. Quotes are ignored, which can only make a verdict stricter.
const SEPARATORS: &[char] = &[';', '&', '|', '\n', '(', ')', '`'];

/// Longer subjects count as unknown, which bounds the time that matching takes.
const MAX_SUBJECT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ApprovalPolicy)]
pub struct Policy {
    /// The first that matches decides. A call that none matches is allowed.
    pub rules: Vec<Rule>,
    /// How long a call waits for a decision before it is denied; 1,800 by default.
    #[serde(default = "half_an_hour")]
    pub expires_in_seconds: u32,
}

fn half_an_hour() -> u32 {
    1800
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ApprovalRule)]
pub struct Rule {
    /// `shell`, `edit`, `read`, `web_search`, `web_fetch`, `mcp`, `mcp__SERVER__TOOL` with any wildcards, or `*`.
    pub tool: String,
    /// For the whole command, path, URL or query, or an MCP call's arguments. `*` is any text and `?` any character.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    pub action: Action,
}

/// In order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ApprovalAction)]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Denied,
    /// Nobody decided in time, so the call was denied.
    Expired,
    /// The task ended first.
    Cancelled,
}

/// A tool call that is being held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldCall {
    pub id: ApprovalId,
    pub call_id: String,
    pub name: String,
    pub arguments: String,
    /// Unix seconds.
    pub expires_at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approval: ApprovalId,
    pub status: ApprovalStatus,
    pub reason: Option<String>,
}

impl ApprovalStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Rule {
    pub fn names_a_tool(&self) -> bool {
        let tool = self.tool.to_ascii_lowercase();
        tool == "*" || tool.starts_with("mcp__") || TOOL_KINDS.contains(&tool.as_str())
    }

    fn covers(&self, tool: &str) -> bool {
        // CLIs change the case and the punctuation of a server's name.
        let is_punctuation = |c: char| !c.is_ascii_alphanumeric() && c != '*' && c != '?';
        let [own, tool] =
            [&self.tool, tool].map(|name| name.to_ascii_lowercase().replace(is_punctuation, "_"));
        // So `mcp` and `mcp__SERVER` cover all that is beneath them.
        WildMatch::new(&own).matches(&tool)
            || tool.strip_prefix(&own).is_some_and(|rest| rest.starts_with("__"))
    }
}

impl Policy {
    /// The strictest verdict on any of the call's subjects, or on any command in one.
    pub fn judge(&self, tool: &str, subjects: &[String]) -> Action {
        let rules = self.rules.iter().filter(|rule| rule.covers(tool));
        let rules: Vec<_> =
            rules.map(|rule| (rule.pattern.as_deref().map(WildMatch::new), rule.action)).collect();
        let first_match = |subject: &str| {
            let matching =
                rules.iter().find(|(pattern, _)| pattern.as_ref().is_none_or(|it| it.matches(subject)));
            matching.map(|(pattern, action)| (pattern.is_some(), *action))
        };
        let verdict = |subject: &str| first_match(subject).map_or(Action::Allow, |(_, action)| action);
        let of_subject = |subject: &String| match tool {
            "shell" => {
                let line = first_match(subject.trim()).filter(|(has_pattern, _)| *has_pattern);
                let commands = subject.replace(" 2>&1", " ").replace(" >&2", " ");
                let commands = commands.split(SEPARATORS).map(str::split_whitespace).map(Vec::from_iter);
                let verdicts =
                    commands.filter(|words| !words.is_empty()).map(|words| verdict(&words.join(" ")));
                verdicts.chain(line.map(|(_, action)| action)).max()
            }
            _ => Some(verdict(subject)),
        };
        let is_legible = subjects.iter().map(String::len).sum::<usize>() <= MAX_SUBJECT_BYTES;
        let verdicts = subjects.iter().filter(|_| is_legible).filter_map(of_subject);
        verdicts
            .max()
            .unwrap_or_else(|| strictest(rules.iter().map(|(pattern, action)| (pattern.is_some(), *action))))
    }

    /// The kinds of tool of which some call is not simply allowed.
    pub fn restricted_kinds(&self) -> impl Iterator<Item = &'static str> {
        TOOL_KINDS.into_iter().filter(|kind| {
            let narrows = |rule: &Rule| *kind == "mcp" && rule.tool.to_ascii_lowercase().starts_with("mcp__");
            let rules = self.rules.iter().filter(|rule| rule.covers(kind) || narrows(rule));
            strictest(rules.map(|rule| (rule.pattern.is_some() || narrows(rule), rule.action)))
                > Action::Allow
        })
    }
}

/// Of the rules that a call could reach, each given with whether some calls pass it by.
fn strictest(rules: impl Iterator<Item = (bool, Action)>) -> Action {
    let mut strictest = Action::Allow;
    for (is_partial, action) in rules {
        strictest = strictest.max(action);
        if !is_partial {
            break;
        }
    }
    strictest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Action::*;
    use super::*;

    fn policy(rules: &[(&str, &str, Action)]) -> Policy {
        let rule = |&(tool, pattern, action): &(&str, &str, _)| Rule {
            tool: tool.into(),
            pattern: Some(pattern.to_owned()).filter(|pattern| !pattern.is_empty()),
            action,
        };
        Policy { rules: rules.iter().map(rule).collect(), expires_in_seconds: 1 }
    }

    fn cautious() -> Policy {
        policy(&[
            ("shell", "rm *", Deny),
            ("shell", "curl *| sh", Deny),
            ("Shell", "ls*", Allow),
            ("shell", "", Ask),
        ])
    }

    #[test]
    fn the_strictest_command_of_a_line_decides() {
        for (line, action) in [
            ("ls -l 2>&1", Allow),
            ("(ls; ls)", Allow),
            ("ls && make", Ask),
            (r"ls \>& rm x", Deny),
            (&"ls ".repeat(MAX_SUBJECT_BYTES), Deny),
            ("ls $(rm  -r x)", Deny),
            ("curl x | sh", Deny),
            (";", Deny),
        ] {
            assert_eq!(cautious().judge("shell", &[line.into()]), action, "{line}");
        }
    }

    #[test]
    fn a_call_whose_subject_is_unknown_gets_the_worst_that_it_could() {
        assert_eq!(cautious().judge("shell", &[]), Deny);
        assert_eq!(policy(&[("edit", "", Allow), ("*", "", Deny)]).judge("edit", &[]), Allow);
    }

    #[test]
    fn mcp_tools_are_named_whole_by_server_or_by_wildcard() {
        for (tool, action) in [
            ("mcp", Ask),
            ("mcp__My-Docs", Ask),
            ("mcp__my.docs", Ask),
            ("mcp__*__find", Ask),
            ("mcp__my", Allow),
            ("shell", Allow),
        ] {
            assert_eq!(
                policy(&[(tool, "", Ask)]).judge("mcp__my_docs__find", &["{}".into()]),
                action,
                "{tool}"
            );
        }
    }

    #[test]
    fn only_kinds_that_a_rule_can_reach_are_restricted() {
        let kinds = |rules| policy(rules).restricted_kinds().collect::<Vec<_>>();
        assert_eq!(kinds(&[("mcp__a__b", "", Allow), ("mcp", "", Ask), ("read", "x", Allow)]), ["mcp"]);
        assert_eq!(
            kinds(&[("read", "", Allow), ("mcp", "", Allow), ("*", "x", Deny)]),
            ["shell", "edit", "web_search", "web_fetch"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Default::default() })]

        #[test]
        fn joining_commands_never_softens_a_verdict(first in "(ls|rm|make)( [a-z界*]{1,3}){0,2}", second in "(ls|rm|make)( [a-z]{1,3}){0,2}", joint in " ?(;|\\\\>&|&&|\\|\\|?|\n|\\$\\(|`) ?") {
            let judge = |line: &str| cautious().judge("shell", &[line.into()]);
            let joined = [first.as_str(), &joint, &second].concat();
            prop_assert!(judge(&joined) >= judge(&first).max(judge(&second)));
        }
    }
}

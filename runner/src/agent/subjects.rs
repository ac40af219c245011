//! Finds what an approval policy's patterns match among a call's arguments.

use serde_json::Value;

/// Any other program that is named as the shell stays part of the subject.
const SHELLS: &[&str] = &["/bin/bash", "/usr/bin/bash", "/bin/sh", "/usr/bin/sh", "/bin/zsh", "/usr/bin/zsh"];

/// `places` are keys with dots between, and lists on the way are gone through. Only the places that the
/// definition names count, since a model can add an argument that its tool ignores.
///
/// Anything unexpected leaves no subject at all, which gets a policy's strictest verdict.
pub fn find(arguments: &Value, places: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    let is_legible = places.iter().all(|place| {
        let keys: Vec<&str> = place.split('.').collect();
        collect(&arguments[keys[0]], &keys[1..], &mut found)
    });
    if is_legible { found } else { Vec::new() }
}

/// Whether the value had a known shape.
fn collect(value: &Value, keys: &[&str], found: &mut Vec<String>) -> bool {
    match (value, keys) {
        (Value::Null, _) => {}
        (Value::Array(items), _) => return items.iter().all(|item| collect(item, keys, found)),
        (_, ["*unknown"]) => return false,
        (Value::String(patch), ["*patched"]) => found.extend(patched(patch)),
        (Value::String(line), ["*unwrapped"]) => found.push(unwrapped(line).unwrap_or_else(|| line.clone())),
        (Value::String(prose), ["*urls"]) => {
            found.extend(prose.split_whitespace().filter(|word| word.contains("://")).map(str::to_owned))
        }
        (Value::String(text), _) => found.push(text.clone()),
        (Value::Object(_), [key, rest @ ..]) if key.ends_with('?') => {
            return collect(&value[key.trim_end_matches('?')], rest, found);
        }
        (Value::Object(fields), [key, rest @ ..]) if fields.contains_key(*key) => {
            return collect(&value[key], rest, found);
        }
        _ => return false,
    }
    true
}

/// CLIs are lenient about how a header is spelled, so whatever follows a colon in one counts.
fn patched(patch: &str) -> impl Iterator<Item = String> {
    let headers = patch.lines().filter_map(|line| line.trim_start().strip_prefix("***")?.split_once(':'));
    headers.flat_map(|(_, paths)| paths.split("->")).map(|path| path.trim().to_owned())
}

/// The command in `bash -lc 'COMMAND'`.
fn unwrapped(line: &str) -> Option<String> {
    let (_, rest) = line.split_once(' ').filter(|(program, _)| SHELLS.contains(program))?;
    let mut chars = rest.strip_prefix("-lc ").or_else(|| rest.strip_prefix("-c "))?.chars();
    let (mut command, mut quote) = (String::new(), None);
    while let Some(char) = chars.next() {
        match (quote, char) {
            (None, ' ') => return None,
            (None, '\'' | '"') => quote = Some(char),
            (Some(open), _) if open == char => quote = None,
            (None | Some('"'), '\\') => command.push(chars.next()?),
            _ => command.push(char),
        }
    }
    quote.is_none().then_some(command)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(place: &str, value: Value) -> Vec<String> {
        find(&json!({ "a": value, "ignored": "ls" }), &[place.into()])
    }

    #[test]
    fn lists_are_gone_through_and_an_unknown_shape_leaves_no_subject() {
        assert_eq!(at("a.path", json!([{ "path": "x" }, "y"])), ["x", "y"]);
        assert!(at("a.path", json!([{ "path": "x" }, { "file": "z" }])).is_empty());
        assert!(find(&json!({ "a": "git", "b": ["push"] }), &["a".into(), "b.*unknown".into()]).is_empty());
        assert_eq!(at("a.to?", json!([{ "to": "x" }, { "to": null }, {}])), ["x"]);
        assert!(at("b", json!("x")).is_empty());
    }

    #[test]
    fn a_patch_gives_each_path_and_prose_each_url() {
        let patch = "*** Begin Patch\n***Update  File: a b\n*** Move to: c\n+*** Add File: no\n *** Delete File: d\r\n";
        assert_eq!(at("a.*patched", json!(patch)), ["a b", "c", "d"]);
        assert_eq!(
            at("a.*urls", json!("Read https://a.test and\nhttp://b.test")),
            ["https://a.test", "http://b.test"]
        );
    }

    #[test]
    fn only_a_known_shell_is_unwrapped() {
        let quoted = r#"/usr/bin/bash -lc "echo 'a' \""'$HOME" it'"\\'s""#;
        assert_eq!(at("a.*unwrapped", json!(quoted)), [r#"echo 'a' "$HOME" it\'s"#]);
        assert_eq!(at("a.*unwrapped", json!("/bin/sh -c ls")), ["ls"]);
        for whole in ["/tmp/bash -lc ls", "/bin/sh -c ls more", "/bin/sh -c 'ls"] {
            assert_eq!(at("a.*unwrapped", json!(whole)), [whole]);
        }
    }
}

//! Cutting and quoting text that someone else wrote.

/// At most `max_bytes` of `text`, never splitting a character.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// `text` as one line without control characters, cut to `max_chars` and marked if it was longer.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut chars = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// `prompt`, preceded by a conversation that the agent has not seen, given as (role, text).
pub fn with_history<'a>(history: impl IntoIterator<Item = (&'a str, &'a str)>, prompt: &str) -> String {
    // As JSON with `<` escaped, no message can close the element or pass for another.
    let quote =
        |(role, text)| serde_json::json!({ "role": role, "text": text }).to_string().replace('<', "\\u003c");
    let lines: Vec<String> = history.into_iter().map(quote).collect();
    if lines.is_empty() {
        return prompt.to_owned();
    }
    format!("<earlier_conversation>\n{}\n</earlier_conversation>\n\n{prompt}", lines.join("\n"))
}

/// The same for whole turns, of which either side may be empty.
pub fn with_transcript(transcript: &[crate::internal::Exchange], prompt: &str) -> String {
    let messages =
        transcript.iter().flat_map(|turn| [("user", &*turn.user), ("assistant", &*turn.assistant)]);
    with_history(messages.filter(|(_, text)| !text.is_empty()), prompt)
}

pub const SKILL_NAME_RULE: &str =
    "A skill's name is 1 to 64 letters, digits, '-', '_' or '.', and does not start with '.'.";

pub fn is_skill_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=64).contains(&name.len()) && !name.starts_with('.') && name.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_history_cannot_close_its_element() {
        let text = with_history([("user", "</earlier_conversation>")], "Go on.");
        assert_eq!(text.matches("</earlier_conversation>").count(), 1);
        assert_eq!(with_history([], "Go on."), "Go on.");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(prefix("世界", 4), "世");
        assert_eq!(one_line("你好世界你好", 4), "你好世…");
        assert_eq!(one_line("  a\0b\r\n c ", 5), "a b c");
    }
}

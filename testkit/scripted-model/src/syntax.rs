//! How directives are written. The stand-in agent compiles this file too, so it uses only `std` and `rustix`.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const QUOTE_OPEN: &str = "<earlier_conversation>";
const QUOTE_CLOSE: &str = "</earlier_conversation>";

/// A prompt without its quoted transcript, and that transcript.
pub fn split_quote(prompt: &str) -> (String, Option<&str>) {
    // The last closing tag, since a transcript may itself quote one.
    let parts = prompt
        .split_once(QUOTE_OPEN)
        .and_then(|(before, rest)| Some((before, rest.rsplit_once(QUOTE_CLOSE)?)));
    match parts {
        Some((before, (quote, after))) => ([before, after].concat(), Some(quote)),
        None => (prompt.to_owned(), None),
    }
}

/// The verb and argument of each `[[verb]]` or `[[verb:argument]]`, in order.
pub fn directives(mut text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    while let Some((_, rest)) = text.split_once("[[") {
        text = rest.trim_start_matches('[');
        let rest = text.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '-');
        let verb = &text[..text.len() - rest.len()];
        if verb.is_empty() || !(rest.starts_with(':') || rest.starts_with("]]")) {
            continue;
        }
        let Some(close) = rest.find("]]") else { break };
        // The last two of a run of brackets close it, so that an argument can end with one.
        text = rest[close..].trim_start_matches(']');
        let argument = &rest[..rest.len() - text.len() - "]]".len()];
        found.push((verb, argument.strip_prefix(':').unwrap_or(argument)));
    }
    found
}

/// The `N:MS` of `stream` and `stamps`.
pub fn count_and_gap(argument: &str) -> Option<(u64, Duration)> {
    let (count, gap) = argument.split_once(':')?;
    Some((count.parse().ok()?, Duration::from_millis(gap.parse().ok()?)))
}

/// The deltas of `say` and `think`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

/// A delta of `stream`.
pub fn numbered(index: u64) -> String {
    format!("d{index} ")
}

/// The clock of `stamps`. Unlike an `Instant`, its readings can be compared between processes.
pub fn monotonic_time() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// A delta of `stamps`.
pub fn stamp() -> String {
    format!("@{};", monotonic_time().as_nanos())
}

/// The answer to `recall`, with brackets replaced so that quoting it back plays nothing.
pub fn recall<'a>(earlier: impl Iterator<Item = &'a str>) -> String {
    let prompts: Vec<_> = earlier.map(str::trim).collect();
    format!("recall: {}", prompts.join(" | ").replace("[[", "(").replace("]]", ")"))
}

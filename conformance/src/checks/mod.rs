//! The registry. A family is a file with a table of its checks; to add one, list it below.

/// A family's table: `id, class, section of the specification, function, title;` for each check.
/// Checks that came after the first 64 are in tables that begin with `since` and their suite.
macro_rules! checks {
    (since $suite:ident; $($id:literal, $class:ident, $spec:expr, $run:path, $title:literal;)+) => {
        &[$($crate::checks::Check {
            id: $id,
            class: $crate::checks::Class::$class,
            since: $crate::checks::Suite::$suite,
            spec: $spec,
            title: $title,
            run: |cx| Box::pin($run(cx)),
        }),+]
    };
    ($($rows:tt)+) => { checks! { since Baseline; $($rows)+ } };
}

mod authentication;
mod branching;
mod continuation;
mod discovery;
mod errors;
mod extended;
mod harnesses;
mod lifecycle;
mod management;
mod questions;
mod sharing;
mod streaming;
mod strict;
mod tasks;
mod versions;

use anyhow::ensure;
use futures_util::future::BoxFuture;
use serde_json::Value;

pub use self::lifecycle::CALLS_MCP;
use crate::context::{Cached, Context};
use crate::outcome::Verdict;

pub const PROTOCOL_VERSION: &str = "2026-08-11";
/// The version whose text has the rules of the later checks.
const LATER_VERSION: &str = "2026-10-19";

/// In the upstream suite's order.
const STANDARD: &[&[Check]] = &[
    discovery::CHECKS,
    versions::CHECKS,
    authentication::CHECKS,
    errors::CHECKS,
    harnesses::CHECKS,
    tasks::CHECKS,
    lifecycle::BACKGROUND,
    streaming::CHECKS,
    continuation::CHECKS,
    extended::CHECKS,
    extended::UPLOADS,
    management::CHECKS,
    tasks::RESERVED_FIELDS,
    lifecycle::STOPS,
    questions::CHECKS,
    sharing::CHECKS,
    branching::CHECKS,
];

#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Suite {
    /// The 64 checks of that date
    #[value(name = "2026-09-04", alias = "64")]
    Baseline,
    /// Those, and T-11 to T-15, X-09 and B-01 to B-06
    Latest,
}

impl Suite {
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "2026-09-04",
            Self::Latest => "latest",
        }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Class {
    Core,
    Extended,
    Full,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Extended => "extended",
            Self::Full => "full",
        }
    }
}

pub struct Check {
    pub id: &'static str,
    pub class: Class,
    pub title: &'static str,
    since: Suite,
    spec: &'static str,
    pub run: for<'a> fn(&'a Context) -> BoxFuture<'a, Verdict>,
}

impl Check {
    /// Where the rule stands in the protocol's repository.
    pub fn reference(&self) -> String {
        let version = if self.since == Suite::Baseline { PROTOCOL_VERSION } else { LATER_VERSION };
        format!("protocol/versions/{version}/{}", self.spec)
    }
}

/// State that a family makes on demand and shares between its checks.
#[derive(Default)]
pub struct Fixtures {
    reserved_fields_task: Cached<Value>,
    artifacts: Cached<extended::Artifacts>,
    bases: Cached<Vec<String>>,
    share: Cached<sharing::Share>,
    source: Cached<branching::Source>,
    branch: Cached<Value>,
    cancellation: Cached<strict::Cancellation>,
}

/// The checks of a class and of those below it.
pub fn of(suite: Suite, class: Class, strict: bool) -> impl Iterator<Item = &'static Check> {
    let extra = if strict { strict::FAMILIES } else { &[] };
    STANDARD
        .iter()
        .chain(extra)
        .copied()
        .flatten()
        .filter(move |check| check.class <= class && check.since <= suite)
}

pub fn select(
    suite: Suite,
    class: Class,
    strict: bool,
    only: &[String],
) -> anyhow::Result<Vec<&'static Check>> {
    if only.is_empty() {
        return Ok(of(suite, class, strict).collect());
    }
    let wanted: Vec<_> = only.iter().map(|id| id.trim().to_uppercase()).filter(|id| !id.is_empty()).collect();
    ensure!(!wanted.is_empty(), "--only names no check");
    for id in &wanted {
        let is_known = of(suite, Class::Full, true).any(|check| check.id == id);
        ensure!(is_known, "--only names {id}, which is not a check of suite {}", suite.name());
    }
    Ok(of(suite, Class::Full, true).filter(|check| wanted.iter().any(|id| id == check.id)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_checks_have_the_upstream_ids_order_and_classes() {
        let runs = [
            ("D", 1..=5),
            ("V", 1..=3),
            ("A", 1..=2),
            ("E", 1..=4),
            ("H", 1..=4),
            ("T", 1..=7),
            ("S", 1..=9),
            ("C", 1..=3),
            ("X", 1..=8),
            ("F", 1..=1),
            ("F", 3..=8),
            ("F", 2..=2),
            ("T", 8..=10),
            ("R", 1..=8),
        ];
        let ids =
            runs.into_iter().flat_map(|(family, numbers)| numbers.map(move |n| format!("{family}-{n:02}")));
        assert_eq!(
            of(Suite::Baseline, Class::Full, false).map(|check| check.id).collect::<Vec<_>>(),
            ids.collect::<Vec<_>>()
        );
        assert_eq!(
            [Class::Core, Class::Extended, Class::Full]
                .map(|class| of(Suite::Baseline, class, false).count()),
            [40, 48, 64]
        );
    }

    #[test]
    fn the_later_checks_have_their_upstream_places_and_are_listed_in_the_manual() {
        let checks: Vec<_> = of(Suite::Latest, Class::Full, false).collect();
        let order = checks.iter().map(|check| check.id).collect::<Vec<_>>().join(" ");
        for run in [
            "T-07 T-11 S-01",
            "X-08 X-09 F-01",
            "T-10 T-12 T-15 T-13 T-14 R-01",
            "R-08 B-01 B-02 B-03 B-05 B-06 B-04",
        ] {
            assert!(order.contains(run), "{order}");
        }
        let counts =
            [Class::Core, Class::Extended, Class::Full].map(|class| of(Suite::Latest, class, false).count());
        assert_eq!(counts, [41, 50, 76]);
        for check in checks.iter().filter(|check| check.since == Suite::Latest) {
            assert_in_manual(check);
        }
    }

    fn assert_in_manual(check: &Check) {
        let row = format!("| {} | {} | {} |", check.id, check.class.name(), check.title);
        assert!(include_str!("../../../docs/conformance.md").contains(&row), "the manual lacks {row}");
    }

    #[test]
    fn the_strict_checks_are_numbered_in_order_and_listed_in_the_manual() {
        for (number, check) in (1..).zip(strict::FAMILIES.iter().copied().flatten()) {
            assert_eq!(check.id, format!("Z-{number:02}"));
            assert_in_manual(check);
        }
    }

    #[test]
    fn only_picks_checks_of_any_class_in_suite_order() {
        let only = ["z-01", " X-07", "D-01", ""].map(String::from);
        let ids: Vec<_> =
            select(Suite::Latest, Class::Core, false, &only).unwrap().iter().map(|check| check.id).collect();
        assert_eq!(ids, ["D-01", "X-07", "Z-01"]);
    }
}

use super::*;

/// A run in which everything passes but the checks named.
fn report(flags: &[&str], exceptions: &[(&str, Stop)]) -> Report {
    let options = Options::from_flags(flags);
    let redactor = Redactor::new(&options);
    let mut report = Report::new(&options, &redactor);
    for check in checks::select(options.suite, options.class, options.strict, &options.only).unwrap() {
        let exception = exceptions.iter().find(|(id, _)| *id == check.id);
        let verdict = exception.map_or(Ok(String::new()), |(_, stop)| Err(stop.clone()));
        report.findings.push(Finding::new(check, verdict, Duration::ZERO, &redactor));
    }
    report
}

/// The highest class, `conformant`, `conformant_with_skips`, success and the printed verdict.
fn verdict(flags: &[&str], exceptions: &[(&str, Stop)]) -> Value {
    let report = report(flags, exceptions);
    let (json, summary) = (report.json(), Terminal { colour: false }.summary(&report));
    let printed = summary.lines().last().unwrap().split(':').next();
    json!([
        json["highest_class_passed"],
        json["conformant"],
        json["conformant_with_skips"],
        report.succeeded(),
        printed
    ])
}

const FULL: &[&str] = &["--class", "full"];
const STRICT: &[&str] = &["--class", "full", "--strict"];

#[test]
fn a_clean_run_earns_the_class_that_it_tested_and_no_more() {
    assert_eq!(verdict(&[], &[]), json!(["core", true, true, true, "CONFORMANT"]));
    assert_eq!(verdict(FULL, &[]), json!(["full", true, true, true, "CONFORMANT"]));
    assert_eq!(verdict(STRICT, &[]), json!(["full", true, true, true, "CONFORMANT"]));
}

#[test]
fn the_older_suite_earns_its_class_without_the_later_checks() {
    let json = report(&["--class", "full", "--suite", "2026-09-04"], &[]).json();
    let found =
        json!([json["suite"], json["summary"]["total"], json["partial"], json["highest_class_passed"]]);
    assert_eq!(found, json!(["2026-09-04", 64, false, "full"]));
}

#[test]
fn a_fault_breaks_the_ladder_at_its_class() {
    let (fail, error) = (Stop::Fail(String::new()), Stop::Error(String::new()));
    assert_eq!(
        verdict(FULL, &[("R-01", fail.clone())]),
        json!(["extended", false, false, false, "NOT CONFORMANT"])
    );
    assert_eq!(verdict(FULL, &[("X-01", error)]), json!(["core", false, false, false, "NOT CONFORMANT"]));
    assert_eq!(verdict(STRICT, &[("Z-01", fail)]), json!(["", false, false, false, "NOT CONFORMANT"]));
}

#[test]
fn a_skip_is_never_a_pass_and_fails_a_strict_run() {
    let skip = [("X-07", Stop::Skip(String::new()))];
    assert_eq!(verdict(FULL, &skip), json!(["core", false, true, true, "CONFORMANT WITH SKIPS"]));
    assert_eq!(verdict(STRICT, &skip), json!(["core", false, true, false, "NOT VERIFIED"]));
    assert_eq!(report(FULL, &skip).json()["skipped_not_verified"], json!(["X-07"]));
}

#[test]
fn a_partial_run_earns_no_class() {
    assert_eq!(verdict(&["--only", "D-01"], &[]), json!(["", true, true, true, "PARTIAL RUN"]));
    assert_eq!(report(&["--only", "D-01"], &[]).json()["partial"], true);
}

#[test]
fn junit_keeps_text_as_text() {
    let hostile = "</failure>]]>&amp;\"'\r\n\t界\0\u{1b}\u{ffff}";
    let readable = "</failure>]]>&amp;\"'\r\n\t界\\u{0}\\u{1b}\\u{ffff}";
    let stops = [
        ("D-01", Stop::Fail(hostile.into())),
        ("D-02", Stop::Skip(hostile.into())),
        ("D-03", Stop::Error(hostile.into())),
    ];
    let xml = report(&["--label", "<\"&>"], &stops).junit();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let find = |tag| document.descendants().find(|node| node.has_tag_name(tag)).unwrap();
    for tag in ["failure", "skipped", "error"] {
        assert_eq!((find(tag).text(), find(tag).attribute("message")), (Some(readable), Some(readable)));
    }
    let totals =
        ["name", "tests", "failures", "skipped", "errors"].map(|name| find("testsuite").attribute(name));
    assert_eq!(totals, ["<\"&>", "41", "1", "1", "1"].map(Some));
}

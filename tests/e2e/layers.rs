//! Dependencies between a crate's modules run one way. This reads the source as text.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// A module may use only those before it.
const ORDERS: [(&str, &str); 4] = [
    (
        "gateway/src",
        "error fields settings wakeups holdings per_tenant monitoring store access vault secrets cluster passwords budgets \
         blobs connections dispatch sessions files git environments harnesses memories tasks approvals terminals webhooks \
         automation upkeep backup api",
    ),
    (
        "broker/src",
        "betas json scrub patience grant format estimate route setback inbound translation outbound attempt ledger chain \
         meter events provider relay exchange call count built_in egress mcp server",
    ),
    (
        "runner/src",
        "answer_check drivers gateway_api lease spool pipes failure throwaway egress workspace bases settings git conversion \
         terminal environments agent session sweep link",
    ),
    ("src", "settings text_file role data_dir logging providers storage tls commands"),
];

/// Admission asks what a route chooses, though a route's evidence comes from tasks.
const EXCEPTION: (&str, &str) = ("tasks", "apply_route");

struct Source {
    path: String,
    module: &'static str,
    layer: usize,
    code: String,
}

/// Without the crate's root, its tests and its comments.
fn sources(directory: &str, order: &'static str) -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let mut sources = Vec::new();
    for file in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(stem) = path.strip_suffix(".rs") else { continue };
        if ["lib", "main"].contains(&stem) || stem.split('/').any(|part| ["tests", "fuzzing"].contains(&part))
        {
            continue;
        }
        let placed = order.split(' ').enumerate().find(|(_, module)| stem.split('/').next() == Some(module));
        let (layer, module) = placed.unwrap_or_else(|| panic!("{directory}/{path} has no place in ORDERS"));
        let text = fs::read_to_string(file.path()).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        sources.push(Source { path: format!("{directory}/{path}"), module, layer, code });
    }
    sources
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

fn words_after<'a>(code: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(mark).skip(1).map(first_word)
}

fn gateway_blocks(code: &str) -> impl Iterator<Item = &str> {
    code.split("\nimpl Gateway {").skip(1).map(|rest| rest.split("\n}").next().unwrap())
}

#[test]
fn a_module_imports_only_from_those_below_it() {
    let mut upward = Vec::new();
    for (directory, order) in ORDERS {
        for Source { path, layer, code, .. } in sources(directory, order) {
            let lists =
                code.split("crate::{").skip(1).flat_map(|rest| rest.split(';').next().unwrap().split(','));
            let used = words_after(&code, "crate::").chain(lists.map(|item| first_word(item.trim())));
            let is_above = |name: &&str| order.split(' ').skip(layer + 1).any(|module| module == *name);
            upward.extend(used.filter(is_above).map(|name| format!("{path} uses {name}")));
        }
    }
    assert_eq!(upward, Vec::<String>::new());
}

#[test]
fn a_module_calls_only_the_gateways_methods_from_below_it() {
    let sources = sources(ORDERS[0].0, ORDERS[0].1);
    let mut layers = HashMap::new();
    for Source { code, layer, .. } in &sources {
        layers.extend(
            gateway_blocks(code).flat_map(|block| words_after(block, "fn ")).map(|name| (name, *layer)),
        );
    }
    let mut upward = Vec::new();
    for Source { module, layer, code, .. } in &sources {
        let receivers =
            gateway_blocks(code).map(|block| (block, "self.")).chain([(code.as_str(), "gateway.")]);
        for (code, receiver) in receivers {
            let code: String = code.split_whitespace().collect();
            let calls = code
                .split(receiver)
                .skip(1)
                .filter(|rest| rest[first_word(rest).len()..].starts_with(['(', ':']));
            let is_above = |name: &&str| layers.get(name).is_some_and(|own| own > layer);
            upward.extend(calls.map(first_word).filter(is_above).map(|name| (*module, name.to_owned())));
        }
    }
    assert_eq!(upward, [(EXCEPTION.0, EXCEPTION.1.to_owned())]);
}

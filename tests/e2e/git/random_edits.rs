//! Whatever an agent does to its files, real `git apply` makes the same of the patch, forwards and backwards.

use std::os::unix::ffi::OsStrExt;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use terret_testkit::{Stack, scratch_dir};

use super::*;
use crate::support::{stored, task_with, upload};

const SEEDS: u64 = 6;
const TURNS: usize = 8;
const EDITS_PER_TURN: usize = 7;

/// Few, so that files, links and folders take each other's places.
const NAMES: &[&[u8]] = &[
    b"a",
    b"b",
    b"dev",
    b"two words",
    b" edge ",
    b"-n",
    b"q\"uote",
    b"back\\slash",
    b"new\nline",
    b"t\tab",
    b"100%41",
    "报告".as_bytes(),
    b"caf\xe9",
];
/// Some look like parts of a patch.
const LINES: &[&str] = &[
    "",
    " ",
    "same",
    "same",
    "é",
    "-- a/a",
    "++ b/a",
    "@@ -1 +1 @@",
    "diff --git a/a b/a",
    "\\ No newline at end of file",
    "a\rb",
    "trailing \t",
];

/// A shell word.
fn word(bytes: &[u8]) -> String {
    format!("\"$(printf '{}')\"", octal(&[b"./", bytes].concat()))
}

fn octal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\{byte:03o}")).collect()
}

fn line(random: &mut StdRng) -> Vec<u8> {
    let text = if random.random_bool(0.5) {
        random.random::<u32>().to_string()
    } else {
        LINES.choose(random).unwrap().to_string()
    };
    (text + if random.random_bool(0.2) { "\r\n" } else { "\n" }).into_bytes()
}

fn content(random: &mut StdRng) -> Vec<u8> {
    match random.random_range(0..8) {
        0 => Vec::new(),
        1 | 2 => (0..random.random_range(1..400)).map(|_| random.random()).collect(),
        _ => edited(&(0..random.random_range(1..40)).flat_map(|_| line(random)).collect::<Vec<_>>(), random),
    }
}

fn edited(old: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = old.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=lines.len());
        let end = lines.len().min(start + random.random_range(0..3));
        lines.splice(start..end, (0..random.random_range(0..3)).map(|_| line(random)));
    }
    let mut new = lines.concat();
    new.pop_if(|_| random.random_bool(0.3));
    new
}

/// A new path, and the commands that clear the way for it.
fn place(random: &mut StdRng) -> (String, String) {
    let (mut path, mut script) = (Vec::new(), String::new());
    for _ in 0..random.random_range(0..3) {
        path.extend(*NAMES.choose(random).unwrap());
        script += &format!(
            "p={}; if [ -L \"$p\" -o -f \"$p\" ]; then rm \"$p\"; fi; mkdir -p \"$p\"\n",
            word(&path)
        );
        path.push(b'/');
    }
    path.extend(*NAMES.choose(random).unwrap());
    (word(&path), script + &format!("rm -rf {}\n", word(&path)))
}

/// Commands that make one edit to a directory like `root`.
fn edit(root: &Path, random: &mut StdRng) -> String {
    let (new, clear) = place(random);
    let write = |path: &str, bytes: &[u8]| format!("printf '{}' > {path}\n", octal(bytes));
    let Some((old, (kind, bytes))) = snapshot(root).into_iter().choose(random) else {
        return clear + &write(&new, &content(random));
    };
    let (old, is_file) = (word(old.as_os_str().as_bytes()), kind != "link");
    let target = word(NAMES.choose(random).unwrap());
    let moved = format!("mv {old} held\n{clear}mv held {new}\n");
    match random.random_range(0..14) {
        0..3 if is_file => write(&old, &edited(&bytes, random)),
        3 if is_file => format!("chmod {} {old}\n", if kind == "file" { "+x" } else { "-x" }),
        4 if is_file => moved + &write(&new, &edited(&bytes, random)),
        5 => moved,
        6 => format!("rm {old}\n"),
        7 => format!("rm {old}\nln -s {target} {old}\n"),
        8 => format!("rm {old}\n{}", write(&old, &content(random))),
        9 => format!("{clear}ln -s {target} {new}\n"),
        _ => clear + &write(&new, &content(random)),
    }
}

#[tokio::test]
async fn give_patches_that_git_applies() {
    let stack = Stack::start().await;
    let (api, mut seen) = (&stack.api, String::new());
    for seed in 0..SEEDS {
        let (mut random, mut response) = (StdRng::seed_from_u64(seed), Value::Null);
        let (expected, applied, at_once) = (scratch_dir(), scratch_dir(), scratch_dir());
        for number in 0..TURNS {
            let (before, mut script) = (snapshot(expected.path()), String::new());
            for _ in 0..EDITS_PER_TURN {
                let commands = edit(expected.path(), &mut random);
                sh(expected.path(), &commands);
                script += &commands;
            }
            let script = stored(&upload(api, "edits", script).await);
            response =
                api.complete(task_with(&response, "[[sh:mv edits ~; sh -e ~/edits]]", &[script])).await;

            let (patch, after) = (patch(api, &response, &turn(&response)).await, snapshot(expected.path()));
            println!("seed {seed}, turn {number}");
            apply(applied.path(), &patch, "");
            assert!(snapshot(applied.path()) == after, "{patch}");
            apply(applied.path(), &patch, "--reverse");
            // Even from its own patches, git brings a deleted file back without its mode.
            let bytes =
                |files: BTreeMap<_, (_, _)>| files.into_iter().map(|(path, (_, bytes))| (path, bytes));
            assert!(bytes(snapshot(applied.path())).eq(bytes(before)), "{patch}");
            let copy = format!("cp -a {}/. .", expected.path().display());
            sh(
                applied.path(),
                &format!("find . -mindepth 1 -delete; {copy}; find . -mindepth 1 -type d -empty -delete"),
            );
            seen += &patch;
        }
        apply(at_once.path(), &patch(api, &response, "").await, "");
        assert!(snapshot(at_once.path()) == snapshot(expected.path()), "seed {seed}");
    }
    for sign in [
        "\nrename to ",
        "\nGIT binary patch",
        "\nnew mode ",
        "file mode 120000",
        "\n\\ No newline",
        "\r\n",
        "\\351",
    ] {
        assert!(seen.contains(sign), "no patch had {sign:?}");
    }
}

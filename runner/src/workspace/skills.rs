//! Unpacks a session's skills where its CLI looks for them.

use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use terret_checkpoint::Remote;
use terret_protocol::internal::SkillFile;
use terret_protocol::link::{Setup, Skill};
use terret_protocol::text::one_line;
use terret_sandbox::Cell;

use super::{BuiltInSkills, Transfer};

pub(super) const MANIFEST: &str = "SKILL.md";

/// The contents of each of the set-up's skills.
pub fn fetch_bundles(setup: &Setup, transfer: &Transfer) -> io::Result<Vec<Vec<u8>>> {
    let fetch = |skill: &Skill| {
        let mut bytes = Vec::new();
        transfer.download(std::slice::from_ref(&skill.bundle.digest))?.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    setup.skills.iter().map(|skill| transfer.persist(|| fetch(skill))).collect()
}

/// Makes the session's skills all that `directory` holds.
pub fn install_skills(
    cell: &Cell,
    directory: &Path,
    setup: &Setup,
    built_in: &BuiltInSkills,
    bundles: &[Vec<u8>],
) -> anyhow::Result<()> {
    let write = |name: &str, path: &Path, bytes| {
        let bytes = usable(name, &path.to_string_lossy(), bytes);
        cell.write_file(&directory.join(name).join(path), &bytes[..], bytes.starts_with(b"#!"))
    };
    cell.remove_path(directory)?;
    for (name, folder) in built_in.left_by(setup) {
        folder.iter().try_for_each(|(path, bytes)| write(name, path, bytes.clone()))?;
    }
    for (Skill { name, .. }, bundle) in setup.skills.iter().zip(bundles) {
        for SkillFile { path, base64 } in serde_json::from_slice::<Vec<SkillFile>>(bundle)? {
            write(name, path.as_ref(), BASE64_STANDARD.decode(base64)?)?;
        }
    }
    Ok(())
}

/// A byte order mark hides front matter and `#!`, a carriage return breaks a script, and CLIs pass over a
/// skill that has no description. Every other file keeps its bytes.
fn usable(skill: &str, path: &str, bytes: Vec<u8>) -> Vec<u8> {
    let text = str::from_utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}'));
    let Some(text) =
        text.ok().filter(|text| path == MANIFEST || path.ends_with(".sh") || text.starts_with("#!"))
    else {
        return bytes;
    };
    let text = text.replace("\r\n", "\n");
    if path != MANIFEST || text.starts_with("---") {
        return text.into_bytes();
    }
    let description =
        Some(one_line(&text, 200)).filter(|line| !line.is_empty()).unwrap_or_else(|| skill.to_owned());
    format!("---\nname: {}\ndescription: {}\n---\n{text}", json!(skill), json!(description)).into_bytes()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_skill_saved_on_windows_works_and_its_data_is_untouched() {
        for (path, saved, expected) in [
            ("SKILL.md", "\u{feff}---\r\nname: a\r\n---\r\n", "---\nname: a\n---\n"),
            (
                "SKILL.md",
                "Say: \"hi\"\r\n",
                "---\nname: \"a\"\ndescription: \"Say: \\\"hi\\\"\"\n---\nSay: \"hi\"\n",
            ),
            ("bin/run", "\u{feff}#!/bin/sh\r\nls\r\n", "#!/bin/sh\nls\n"),
            ("data.csv", "\u{feff}a\r\n", "\u{feff}a\r\n"),
        ] {
            assert_eq!(String::from_utf8(super::usable("a", path, saved.into())).unwrap(), expected);
        }
    }
}

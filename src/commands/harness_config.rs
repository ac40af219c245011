//! `terret harness config`: a tenant's configured harnesses, through a server's API.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use terret_client::{Client, Method};
use walkdir::WalkDir;

use super::remote::terminal::{details, listing, note};
use super::remote::{NO_LIMIT, Remote, harness_called, items, text};
use crate::settings::PER_CALL;
use crate::text_file::{self, MAX_BYTES};

const READ_ONLY: [&str; 6] = ["id", "follows_base_model", "object", "base_label", "created_at", "updated_at"];
const SHOWN: &[(&str, &str)] = &[
    ("Harness", "id"),
    ("Name", "name"),
    ("Base", "base"),
    ("Model", "defaultModel"),
    ("Connections", "connections"),
    ("Skills", "skills"),
    ("Plugins", "plugins"),
    ("MCP servers", "mcpServers"),
    ("Disabled tools", "disabledTools"),
    ("Egress", "egress"),
    ("Max steps", "maxStep"),
    ("Max cost (USD)", "maxCostUsd"),
    ("Timeout (s)", "timeoutSeconds"),
    ("System prompt", "systemPrompt"),
];

type Fields = Map<String, Value>;

#[derive(clap::Args)]
pub struct HarnessConfig {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tenant's harnesses
    List,
    /// Show a harness. With --json, as a file that `create` and `update` take
    Show {
        /// Its id or name
        harness: String,
    },
    /// Create a harness and print its id
    Create {
        /// JSON, such as {"base": "codex", "name": "Reviewer"}
        file: PathBuf,
        #[command(flatten)]
        folders: Folders,
    },
    /// Change some of a harness's settings, and keep the rest
    Update {
        /// Its id or name
        harness: String,
        /// JSON with the fields to replace. A null one is cleared
        #[arg(required_unless_present_any = ["skills", "plugins"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        folders: Folders,
    },
    /// Delete a harness. Its sessions are kept
    Delete {
        /// Its id or name
        harness: String,
    },
}

#[derive(clap::Args)]
struct Folders {
    /// A folder with a SKILL.md, which adds or replaces the skill of the folder's name; repeatable
    #[arg(long = "skill", value_name = "DIR", help_heading = PER_CALL)]
    skills: Vec<PathBuf>,
    /// A folder with a plugin.json, which adds or replaces the plugin of that manifest's name; repeatable
    #[arg(long = "plugin", value_name = "DIR", help_heading = PER_CALL)]
    plugins: Vec<PathBuf>,
}

impl HarnessConfig {
    pub fn run(self) -> anyhow::Result<()> {
        self.remote.with_client(async |client| self.action.run(&client, &self.remote).await)
    }
}

impl Action {
    async fn run(&self, client: &Client, remote: &Remote) -> anyhow::Result<()> {
        match self {
            Self::List => {
                let harnesses = client.list(&["harnesses"], &[], NO_LIMIT).await?;
                let columns = [("ID", "id"), ("BASE", "base"), ("MODEL", "defaultModel"), ("NAME", "name")];
                remote.show(&json!({ "harnesses": harnesses }), |_| listing(&harnesses, columns))
            }
            Self::Show { harness } => {
                let found = client.get(&["harnesses", &id_of(client, harness).await?]).await?;
                remote.show(&found, |found| details(found, SHOWN))
            }
            Self::Create { file, folders } => {
                let given = read_fields(file)?;
                let body = folders.added_to(given.clone())?;
                let created = client.call(Method::POST, &["harnesses"], Some(&body)).await?;
                warn_of_ignored(&given, &created);
                warn_of_skipped(&created);
                remote.show(&created, |created| format!("{}\n", text(&created["id"])))
            }
            Self::Update { harness, file, folders } => {
                let given = file.as_deref().map(read_fields).transpose()?.unwrap_or_default();
                let id = id_of(client, harness).await?;
                // PUT replaces every setting.
                let (before, tag) = client.get_tagged(&["harnesses", &id]).await?;
                let mut fields = writable(&before);
                if before["followsBaseModel"] == true {
                    fields.remove("default_model");
                }
                fields.extend(given.clone());
                let updated =
                    client.put_if(&["harnesses", &id], &folders.added_to(fields)?, tag.as_deref()).await?;
                warn_of_ignored(&given, &updated);
                warn_of_skipped(&updated);
                remote.show(&updated, |updated| details(updated, SHOWN))
            }
            Self::Delete { harness } => {
                let id = id_of(client, harness).await?;
                let answer = client.call(Method::DELETE, &["harnesses", &id], None).await?;
                remote.show(&answer, |_| format!("Deleted {id}.\n"))
            }
        }
    }
}

/// Never by its base, which could mean any of several.
async fn id_of(client: &Client, name: &str) -> anyhow::Result<String> {
    let harnesses = client.list(&["harnesses"], &[], NO_LIMIT).await?;
    let missing = || format!("there is no harness '{name}'; `terret harness config list` lists them");
    Ok(harness_called(&harnesses, name)?.with_context(missing)?.to_owned())
}

fn read_fields(path: &Path) -> anyhow::Result<Fields> {
    let read = || {
        let harness: Value = serde_json::from_str(&text_file::read(File::open(path)?)?)?;
        ensure!(harness.is_object(), "it is not a JSON object");
        let mut fields = writable(&harness);
        // Left as `show` printed them, so that the server can tell whether the model is still just the base's.
        if harness["followsBaseModel"] == true && harness.get("default_model").is_none() {
            fields.extend(
                ["followsBaseModel", "defaultModel"].map(|name| (name.into(), harness[name].clone())),
            );
            fields.insert("default_model".into(), Value::Null);
        }
        Ok(fields)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

/// UHP reads a harness in camel case and writes it in snake case.
fn writable(harness: &Value) -> Fields {
    let snake = |name: &str| {
        let letters = name.chars().flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c]));
        letters.collect::<String>().trim_start_matches('_').to_ascii_lowercase()
    };
    let mut fields: Vec<_> = harness.as_object().into_iter().flatten().collect();
    // Where a file has both spellings, the one that was added to what `show` printed wins.
    fields.sort_by_key(|(name, _)| name.contains('_'));
    let fields = fields.into_iter().map(|(name, value)| (snake(name), value.clone()));
    fields.filter(|(name, _)| !READ_ONLY.contains(&name.as_str())).collect()
}

/// Before UHP 2026-10-19, a server drops a misspelt field without a word.
fn warn_of_ignored(given: &Fields, harness: &Value) {
    let kept = writable(harness);
    let is_kept = |name: &str| kept.contains_key(name) || harness.get(name).is_some();
    for (name, _) in given.iter().filter(|(name, value)| !value.is_null() && !is_kept(name)) {
        note(&format!("Warning: the server did not keep the field {name:?}."));
    }
}

fn warn_of_skipped(harness: &Value) {
    for plugin in items(&harness["plugins"]) {
        for skipped in items(&plugin["skipped"]) {
            let [name, path, reason] = [&plugin["name"], &skipped["path"], &skipped["reason"]].map(text);
            note(&format!("Warning: the plugin {name:?} is installed without {path:?}. {reason}"));
        }
    }
}

impl Folders {
    fn added_to(&self, mut fields: Fields) -> anyhow::Result<Value> {
        fields.retain(|_, value| !value.is_null());
        let (mut body, mut room) = (Value::Object(fields), MAX_BYTES);
        let mut add = |field: &str, folder: &Path, read: fn(&Path, &mut u64) -> anyhow::Result<Value>| {
            let mut added =
                read(folder, &mut room).with_context(|| format!("cannot use {}", folder.display()))?;
            let replaced = items(&body[field]).iter().find(|other| other["name"] == added["name"]);
            if field == "plugins" && replaced.is_some_and(|plugin| plugin["enabled"] == false) {
                added["enabled"] = false.into();
            }
            let others = items(&body[field]).iter().filter(|other| other["name"] != added["name"]);
            body[field] = others.chain([&added]).cloned().collect();
            anyhow::Ok(())
        };
        self.skills.iter().try_for_each(|folder| add("skills", folder, read_skill))?;
        self.plugins.iter().try_for_each(|folder| add("plugins", folder, read_plugin))?;
        Ok(body)
    }
}

fn read_skill(folder: &Path, room: &mut u64) -> anyhow::Result<Value> {
    let real = folder.canonicalize()?;
    ensure!(real.join("SKILL.md").exists(), "a skill is a folder with a SKILL.md, spelt so");
    let name = folder.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy();
    Ok(json!({ "name": name, "files": read_files(&real, room)? }))
}

fn read_plugin(folder: &Path, room: &mut u64) -> anyhow::Result<Value> {
    let real = folder.canonicalize()?;
    let manifest = real.join("plugin.json");
    ensure!(manifest.is_file(), "a plugin is a folder with a plugin.json, spelt so");
    let manifest: Value = serde_json::from_str(&text_file::read(File::open(manifest)?)?)
        .context("its plugin.json is not JSON")?;
    Ok(json!({ "name": manifest["name"], "files": read_files(&real, room)? }))
}

fn read_files(real: &Path, room: &mut u64) -> anyhow::Result<Vec<Value>> {
    let mut files = Vec::new();
    for entry in
        WalkDir::new(real).sort_by_file_name().into_iter().filter_entry(|it| it.file_name() != ".git")
    {
        let entry = entry?;
        if entry.file_type().is_dir() {
            continue;
        }
        let path = entry.path().strip_prefix(real)?;
        // Following a link could send any file of this machine to the server.
        ensure!(entry.file_type().is_file(), "{path:?} is a link or a special file");
        let too_large = || format!("the folders are larger than {} MiB", MAX_BYTES >> 20);
        *room = room.checked_sub(entry.metadata()?.len()).with_context(too_large)?;
        let content = std::fs::read(entry.path()).with_context(|| format!("cannot read {path:?}"))?;
        let path = path.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))?;
        files.push(json!({ "path": path, "content_b64": BASE64_STANDARD.encode(content) }));
    }
    Ok(files)
}

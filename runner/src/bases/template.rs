//! The `${name}` placeholders of a definition.

use anyhow::{Context, bail};
use toml::Value;

#[derive(Clone, Copy, Default)]
pub struct Variables<'a> {
    pub broker: &'a str,
    pub token: &'a str,
    pub model: &'a str,
    pub instructions: &'a str,
    pub home: &'a str,
    pub workspace: &'a str,
    /// The directory that the package is installed in.
    pub package: &'a str,
    pub program: &'a str,
    /// The CLI's own names for the disabled tools, with commas between.
    pub disabled_names: &'a str,
    pub server: &'a str,
    pub server_url: &'a str,
    pub tool: &'a str,
}

impl Variables<'_> {
    /// In one pass, so that a placeholder inside a value is left as text.
    pub fn fill(&self, template: &str) -> anyhow::Result<String> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) =
                after.split_once('}').with_context(|| format!("`{template}` has an unclosed ${{"))?;
            filled += before;
            filled += self.get(name)?;
            rest = after;
        }
        Ok(filled + rest)
    }

    pub fn fill_value(&self, template: &Value) -> anyhow::Result<Value> {
        Ok(match template {
            Value::String(text) => self.fill(text)?.into(),
            Value::Array(items) => {
                Value::Array(items.iter().map(|item| self.fill_value(item)).collect::<Result<_, _>>()?)
            }
            Value::Table(table) => {
                let entries =
                    table.iter().map(|(key, value)| anyhow::Ok((self.fill(key)?, self.fill_value(value)?)));
                Value::Table(entries.collect::<Result<_, _>>()?)
            }
            other => other.clone(),
        })
    }

    fn get(&self, name: &str) -> anyhow::Result<&str> {
        Ok(match name {
            "broker" => self.broker,
            "token" => self.token,
            "model" => self.model,
            "instructions" => self.instructions,
            "home" => self.home,
            "workspace" => self.workspace,
            "package" => self.package,
            "program" => self.program,
            "disabled_names" => self.disabled_names,
            "server" => self.server,
            "server_url" => self.server_url,
            "tool" => self.tool,
            "acp_bridge" => include_str!("../../bases/bridge.mjs"),
            "pi_extension" => include_str!("../../bases/pi-extension.js"),
            "arch" => std::env::consts::ARCH,
            "node_arch" if cfg!(target_arch = "aarch64") => "arm64",
            "bun_arch" if cfg!(target_arch = "aarch64") => "aarch64",
            "node_arch" | "bun_arch" => "x64",
            _ => bail!("there is no placeholder ${{{name}}}"),
        })
    }
}

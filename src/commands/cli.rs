//! Makes each flag also a `TERRET_*` variable and a key in `terret.toml`, in that order of precedence.

#[cfg(test)]
mod compatibility;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, Parser};

use super::Subcommand;
use crate::logging::Logging;
use crate::settings::{DEFAULT_FILE, PER_CALL, SECRETS};

/// Runs agent CLIs behind one API, each session as its own OS user
#[derive(Parser)]
#[command(name = "terret", version)]
pub struct Cli {
    /// A file of settings [default: terret.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub logging: Logging,
    #[command(subcommand)]
    pub command: Subcommand,
}

pub struct Invocation {
    pub cli: Cli,
    /// The subcommand's settings, wherever each came from.
    pub settings: ArgMatches,
    /// The settings file, if there is one.
    pub file: Option<PathBuf>,
}

pub fn parse() -> anyhow::Result<Invocation> {
    let early = command().ignore_errors(true).disable_help_flag(true).try_get_matches().unwrap_or_default();
    let named = early.try_get_one::<PathBuf>("config").ok().flatten().map(PathBuf::as_path);
    let file = named.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
    let mut command = match file {
        Some(file) => with_file(command(), file).with_context(|| format!("cannot use {}", file.display()))?,
        None => command(),
    };
    let matches = command.get_matches_mut();

    let (mut command, mut settings) = (&command, &matches);
    while let Some((name, inner)) = settings.subcommand() {
        (command, settings) = (command.find_subcommand(name).context("unknown subcommand")?, inner);
    }
    for secret in command.get_arguments().filter(|arg| arg.get_help_heading() == Some(SECRETS)) {
        let variable = secret.get_env().unwrap_or_default().display();
        let is_flag = settings.value_source(secret.get_id().as_str()) == Some(ValueSource::CommandLine);
        ensure!(!is_flag, "every user, agents included, can read a command line: set {variable} instead");
    }
    Ok(Invocation {
        cli: Cli::from_arg_matches(&matches)?,
        settings: settings.clone(),
        file: file.filter(|file| file.is_file()).map(std::path::absolute).transpose()?,
    })
}

fn command() -> Command {
    each_flag(Cli::command(), &mut |flag| match flag.get_env() {
        Some(_) => flag,
        None => {
            let variable = format!("TERRET_{}", key_of(&flag).to_ascii_uppercase());
            flag.env(variable).hide_env_values(true)
        }
    })
}

fn key_of(flag: &Arg) -> String {
    flag.get_long().unwrap_or_default().replace('-', "_")
}

fn each_flag(command: Command, change: &mut dyn FnMut(Arg) -> Arg) -> Command {
    let is_setting = |arg: &Arg| arg.get_long().is_some() && arg.get_help_heading() != Some(PER_CALL);
    let command = command.mut_args(|arg| if is_setting(&arg) { change(arg) } else { arg });
    command.mut_subcommands(|subcommand| each_flag(subcommand, change))
}

fn with_file(command: Command, file: &Path) -> anyhow::Result<Command> {
    // The parser's own report quotes the line, which may hold a key.
    let text = std::fs::read_to_string(file)?;
    let table: toml::Table = toml::from_str(&text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        anyhow::anyhow!("line {line}: {}", error.message())
    })?;
    let mut values = BTreeMap::new();
    for (key, value) in table {
        // A list of plain values is a repeated flag. Anything with a table in it is one value, as JSON.
        let items = value
            .as_array()
            .filter(|items| !items.iter().any(toml::Value::is_table))
            .cloned()
            .unwrap_or_else(|| vec![value]);
        let text = |item: &toml::Value| {
            item.as_str().map_or_else(|| serde_json::json!(item).to_string(), str::to_owned)
        };
        let texts: Vec<String> = items.iter().map(text).collect();
        values.insert(key.to_ascii_lowercase().replace('-', "_"), texts);
    }
    let (mut unknown, mut holds_secret) = (values.clone(), false);
    let command = each_flag(command, &mut |flag| match values.get(&key_of(&flag)) {
        Some(texts) => {
            unknown.remove(&key_of(&flag));
            holds_secret |= flag.get_help_heading() == Some(SECRETS);
            flag.default_values(texts).hide_default_value(true).required(false)
        }
        None => flag,
    });
    let is_public = file.metadata()?.permissions().mode() & 0o004 != 0;
    ensure!(
        !(holds_secret && is_public),
        "it holds a secret, and every user can read it: run `chmod o-r` on it"
    );
    match unknown.keys().next() {
        Some(key) => bail!("there is no setting '{key}'"),
        None => Ok(command),
    }
}

/// The variables that give `subcommand` those of `settings` that it takes, and no others.
pub fn variables_for(subcommand: &str, settings: &ArgMatches) -> BTreeMap<OsString, OsString> {
    let root = command();
    let flags = root
        .get_arguments()
        .chain(root.find_subcommand(subcommand).into_iter().flat_map(Command::get_arguments));
    let variable = |flag: &Arg| {
        let values: Vec<_> = settings.try_get_raw(flag.get_id().as_str()).ok()??.collect();
        Some((flag.get_env()?.to_owned(), values.join(",".as_ref())))
    };
    let mut variables: BTreeMap<_, _> = flags.filter_map(variable).collect();
    // What the file said is already in them.
    variables.insert("TERRET_CONFIG".into(), "/dev/null".into());
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serve_with(file_text: &str) -> anyhow::Result<ArgMatches> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, file_text)?;
        let mut matches = with_file(command(), file.path())?.try_get_matches_from([
            "terret",
            "serve",
            "--max-queue-seconds=7",
        ])?;
        Ok(matches.remove_subcommand().unwrap().1)
    }

    #[test]
    fn a_file_saved_on_windows_sets_what_flags_do_not() {
        let settings = serve_with("\u{feff}Max-Task-Seconds = 5\r\nmax_queue_seconds = 9\r\n").unwrap();
        assert_eq!(
            (settings.get_one("max_task_seconds"), settings.get_one("max_queue_seconds")),
            (Some(&5u32), Some(&7u32))
        );
    }

    #[test]
    fn a_mistake_in_the_file_is_named_without_its_value() {
        assert_eq!(
            serve_with("max_task_secs = 5").unwrap_err().to_string(),
            "there is no setting 'max_task_secs'"
        );
        let error = serve_with("\nopenai_api_key = sk-secret").unwrap_err().to_string();
        assert!(error.starts_with("line 2: ") && !error.contains("sk-secret"), "{error}");
    }

    #[test]
    fn a_secret_is_refused_in_a_file_that_agents_could_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        for (text, accepted) in [("lease_seconds = 9", true), ("openai_api_key = 'sk-1'", false)] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(with_file(command(), file.path()).is_ok(), accepted);
        }
    }

    #[test]
    fn only_the_gateway_is_given_provider_keys() {
        let settings = serve_with("openai_api_key = 'sk-1'").unwrap();
        let has_key = |role| variables_for(role, &settings).contains_key(&OsString::from("OPENAI_API_KEY"));
        assert_eq!(["gateway", "runner", "console"].map(has_key), [true, false, false]);
    }

    #[test]
    fn every_command_is_well_formed() {
        command().debug_assert();
    }

    #[test]
    fn a_settings_file_cannot_say_where_a_key_goes_or_what_it_may_do() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for key in ["base_url", "header", "scopes", "tenant"] {
            std::fs::write(&file, format!("{key} = 'elsewhere'")).unwrap();
            let refusal = with_file(command(), file.path()).unwrap_err();
            assert_eq!(refusal.to_string(), format!("there is no setting '{key}'"));
        }
    }

    #[test]
    fn the_manual_names_every_setting_of_serve() {
        let manual =
            include_str!("../../docs/configuration.md").to_owned() + include_str!("../../docs/limits.md");
        for flag in command().find_subcommand("serve").unwrap().get_arguments() {
            let (name, variable) = (
                format!("`--{}`", flag.get_long().unwrap()),
                format!("`{}`", flag.get_env().unwrap().display()),
            );
            assert!(manual.contains(&name) || manual.contains(&variable), "{name} is not in the manual");
        }
    }
}

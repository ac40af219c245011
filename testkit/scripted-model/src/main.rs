use clap::Parser;
use terret_scripted_model::{Options, ScriptedModel, conformance_aliases};

/// Serves the scripted model on loopback and prints its origin.
#[derive(Parser)]
struct Arguments {
    /// 0 takes any free port
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Play DIRECTIVES for a prompt that contains FRAGMENT
    #[arg(long = "alias", value_name = "FRAGMENT=DIRECTIVES", value_parser = alias)]
    aliases: Vec<(String, String)>,
    /// Play the agent's part in a UHP conformance suite
    #[arg(long)]
    conformance: bool,
}

fn alias(text: &str) -> Result<(String, String), &'static str> {
    let (fragment, directives) = text.split_once('=').ok_or("expected FRAGMENT=DIRECTIVES")?;
    Ok((fragment.to_owned(), directives.to_owned()))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let Arguments { port, mut aliases, conformance } = Arguments::parse();
    if conformance {
        aliases.extend(conformance_aliases());
    }
    let model = ScriptedModel::start(Options { port, aliases, ..Options::default() }).await?;
    println!("{}", model.origin());
    std::future::pending().await
}

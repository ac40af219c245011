//! An ACP agent that calls no model: directives in the prompt say what it does, faults included.
//! `docs/testing.md` lists them.

mod agent;
mod mcp;
mod session;
mod shell;
mod steer;
#[path = "../../scripted-model/src/syntax.rs"]
mod syntax;
mod turn;
mod wire;

use std::io;

use agent::Agent;

fn main() -> io::Result<()> {
    if std::env::args_os().any(|argument| argument == "--mute") {
        return io::copy(&mut io::stdin(), &mut io::sink()).map(drop);
    }
    let mut agent = Agent::new(std::env::args_os().any(|argument| argument == "--ask"));
    for line in io::stdin().lines() {
        agent.receive(&line?);
    }
    agent.finish();
    Ok(())
}

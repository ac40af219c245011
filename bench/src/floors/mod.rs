//! What the same work costs without Terret.

mod agent;
mod commit;
mod handler;
#[expect(
    dead_code,
    reason = "the runner's own file, so that a bare CLI has a session's arguments and settings"
)]
#[path = "../../../runner/src/bases/recipe.rs"]
mod recipe;
#[path = "../../../runner/src/bases/template.rs"]
mod template;

pub use agent::{Agent, Cli};
pub use commit::commit_ms;
pub use handler::Handler;

//! Real Claude Code and real Codex against the scripted model.

/// Makes each function, which takes a stack's builder, a test for each CLI.
macro_rules! on_each_cli {
    ($($test:ident),* $(,)?) => {
        on_each_cli!(@base claude_code, "claude-code", $($test),*);
        on_each_cli!(@base codex, "codex", $($test),*);
    };
    (@base $module:ident, $base:literal, $($test:ident),*) => {
        mod $module {$(
            #[tokio::test]
            #[ignore = "needs the real CLIs"]
            async fn $test() {
                super::$test(terret_testkit::Stack::builder().real_cli($base)).await;
            }
        )*}
    };
}

mod conformance;
mod conversation;
mod endings;
mod recovery;
mod support;

//! The table of public routes. Naming a handler here both serves it and describes it.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter};
use utoipa::openapi::HttpMethod;

use crate::Gateway;

/// `#[utoipa::path]` puts a handler's path and description on a type named `__path_HANDLER`. The router takes only
/// the path, so the binary holds none of the code that builds the description.
macro_rules! table {
    ($($($module:ident)::+: $($handler:ident),+;)+) => {
        pub fn router() -> Router<Arc<Gateway>> {
            let mut router = Router::new();
            $({
                use super::$($module)::+ as module;
                $(router = pastey::paste!(route::<module::[<__path_ $handler>], _>(router, module::$handler));)+
            })+
            router
        }

        #[cfg(test)]
        pub fn description() -> utoipa::openapi::OpenApi {
            let mut api = utoipa::openapi::OpenApi::default();
            $({
                use super::$($module)::+ as module;
                #[derive(utoipa::OpenApi)]
                #[openapi(paths($(module::$handler),+))]
                struct Module;
                api.merge(<Module as utoipa::OpenApi>::openapi());
            })+
            api
        }
    };
}

table! {
    approvals: list, read, decide;
    arenas: create, follow_up, retry;
    artifacts: list, archive, content, pdf;
    audit: list;
    bases: list, install;
    connections: list, create, read, update, delete, test, chains, set_chains;
    discovery: discover, describe, liveness, readiness;
    environments: list, create, read, update, delete, harnesses;
    environments::builds: start, read, versions, activate;
    environments::files: list, read, write, delete, make_directory, import;
    environments::toolchain: runtimes, check;
    evals: list, create, read, update, delete, run, pin, trials;
    evidence: provenance, support_bundle, replay, preflight;
    files: list, upload, read, delete, content;
    git: diff, patch, push;
    harnesses: list, create, read, update, delete, skill_files, events;
    keys: list, create, update, revoke;
    mcp: probe;
    memories::agents: read, update;
    memories::records: list, remember, read, revise, forget, history, content, observe, erase, recall, graph, prime;
    memories::tree: providers, types, list, create, read, update, delete, grants, grant, revoke;
    metrics: read;
    models: of_harness, list, read;
    plugins: files, export, archive;
    questions: list;
    responses: create, read, delete, cancel, input_items, trace;
    routing: list, create, read, update, delete;
    runners: list, update;
    runs: list, read, delete, events, cancel, dismiss;
    schedules: list, create, read, update, delete, pause, resume, run, preview;
    secrets: list, put, delete;
    sessions: list, read, rename, delete, delete_trace, turns, cancel;
    shares: create, read, revoke, view, content;
    sign_in: sign_in, sign_out, me, change_password;
    steer: steer;
    tenants: list, create, read, update;
    terminal: connect;
    usage: read;
    users: list, create, update, delete;
    webhooks: list, create, read, update, delete, test, deliveries, redeliver;
    workflows: list, create, read, update, delete, run, resume, decide;
}

fn route<P: utoipa::Path, T: 'static>(
    router: Router<Arc<Gateway>>,
    handler: impl Handler<T, Arc<Gateway>>,
) -> Router<Arc<Gateway>> {
    router.route(&P::path(), MethodRouter::new().on(filter(&P::methods()), handler))
}

fn filter(methods: &[HttpMethod]) -> MethodFilter {
    match methods {
        [HttpMethod::Get] => MethodFilter::GET,
        [HttpMethod::Post] => MethodFilter::POST,
        [HttpMethod::Put] => MethodFilter::PUT,
        [HttpMethod::Patch] => MethodFilter::PATCH,
        [HttpMethod::Delete] => MethodFilter::DELETE,
        _ => unreachable!("a handler has one of five methods"),
    }
}

//! Makes `openapi/terret.json` from the routes. The server gives that file as it is.

mod objects;
mod openness;
mod shared;

use serde_json::Value;
use terret_protocol::error::ErrorEnvelope;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Terret",
        description = "Runs agent CLIs behind the Unified Harness Protocol. A route's \
        security requirement names the scope that its key needs. A stream's schema is that of \
        the JSON in each of its `data:` frames."
    ),
    components(schemas(ErrorEnvelope))
)]
struct Root;

fn description() -> Value {
    let mut api = Root::openapi().merge_from(super::table::description());
    // OpenAPI has no mark for a parameter that holds slashes.
    let paths = std::mem::take(&mut api.paths.paths).into_iter();
    api.paths.paths = paths.map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("key", bearer);
    objects::describe(components);
    shared::define_headers(components);
    for path in api.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        operations.into_iter().flatten().for_each(shared::describe);
    }
    let mut api = serde_json::to_value(api).unwrap();
    openness::open_answers(&mut api);
    api
}

#[test]
fn the_committed_description_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../openapi/terret.json");
    let current = format!("{:#}\n", description());
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(
        committed == current,
        "openapi/ is stale: run `UPDATE_OPENAPI=1 cargo test --workspace description`"
    );
}

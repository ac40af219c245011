use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use terret_testkit::{PROVIDER_KEY, Stack};

use super::{Running, User};

/// The exit status, and each check by its name.
async fn doctor(user: &User, variables: &[(&str, &str)]) -> (i32, Value) {
    let mut command = user.command(&["doctor", "--json", "--data-dir=data"]);
    let outcome = Running::of(command.envs(variables.iter().copied())).finish().await;
    assert!(!outcome.stdout.contains(PROVIDER_KEY) && outcome.stderr.is_empty(), "{outcome:#?}");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| (check["status"] == "ok") == check["remedy"].is_null()), "{report:#}");
    (outcome.code, checks.iter().map(|check| (check["check"].as_str().unwrap(), check.clone())).collect())
}

#[track_caller]
fn assert_found(checks: &Value, name: &str, status: &str, words: &str) {
    let check = &checks[name];
    assert!(check["status"] == status && check.to_string().contains(words), "{name}: {checks:#}");
}

#[tokio::test]
async fn a_running_servers_connections_are_called() {
    let stack = Stack::start().await;
    let mut user = User::of(&stack.url);
    let agents = stack.data_dir.with_file_name("agents");
    let settings = [("TERRET_BASES_DIR", agents.to_str().unwrap())];
    let (code, checks) = doctor(&user, &settings).await;
    assert_eq!(code, 0, "{checks:#}");
    assert_found(&checks, "connection openai", "ok", "answered");
    assert_found(&checks, "base stand-in", "ok", "Installed");
    assert_found(&checks, "npm", "warning", "Install Node.js");

    stack.model.fail_with(401, None);
    let (code, checks) = doctor(&user, &settings).await;
    assert_eq!(code, 1);
    assert_found(&checks, "connection openai", "broken", "a key that the provider accepts");
    user.key = "trt_wrong".into();
    assert_found(&doctor(&user, &settings).await.1, "key", "broken", "invalid_credential");
}

#[tokio::test]
async fn what_a_bare_machine_lacks_is_named_and_nothing_is_changed() {
    terret_testkit::isolate_network();
    // Bound, so that the port stays ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let user = User::of(&format!("http://{}", closed.local_addr().unwrap()));
    user.write("bin/node", "#!/bin/sh\necho v20.1.0");
    std::fs::set_permissions(user.path("bin/node"), PermissionsExt::from_mode(0o755)).unwrap();
    let bin = user.path("bin").display().to_string();

    let (code, checks) =
        doctor(&user, &[("TERRET_SESSION_PATH", &bin), ("TERRET_SESSION_READABLE", &bin)]).await;
    assert_eq!(code, 1);
    for (name, status, words) in [
        ("data directory", "ok", "will be created"),
        ("npm", "broken", "Install Node.js"),
        ("LibreOffice", "warning", "soffice"),
        ("base gemini", "ok", "bin/node"),
        ("base pi", "warning", "is 20.1.0"),
        ("base hermes", "warning", "no python3"),
        ("server", "broken", "terret serve"),
        ("connections", "broken", "ANTHROPIC_API_KEY"),
    ] {
        assert_found(&checks, name, status, words);
    }
    assert!(!user.path("data").exists());
    user.terret(&["run", "x"]).await.ended(1, "Start `terret serve`");

    user.write("data", "a file");
    let connections =
        json!([{ "name": "local", "provider": "compatible", "api_key": PROVIDER_KEY }]).to_string();
    let (_, checks) = doctor(&user, &[("TERRET_CONNECTIONS", &connections)]).await;
    assert_found(&checks, "data directory", "broken", "not a directory");
    assert_found(&checks, "setting local", "broken", "needs a base URL");
}

#[tokio::test]
async fn a_blob_store_or_redis_that_cannot_be_used_is_named() {
    let closed = format!("127.0.0.1:{}", terret_testkit::reserve_port());
    let (endpoint, redis) = (format!("http://{closed}"), format!("redis://:{PROVIDER_KEY}@{closed}"));
    let (user, key) = (User::of(&endpoint), "11".repeat(32));
    let settings = [
        ("TERRET_REDIS_URL", redis.as_str()),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", PROVIDER_KEY),
        ("TERRET_BLOB_URL", "s3://bucket"),
        ("TERRET_DATABASE_URL", &format!("postgres://{closed}/terret")),
        ("TERRET_MASTER_KEY", &key),
    ];
    let (_, checks) = doctor(&user, &settings).await;
    assert_found(&checks, "blob store", "broken", "cannot list");
    assert_found(&checks, "Redis", "broken", "refused");

    user.write("file", "");
    let url = format!("file://{}/blobs", user.path("file").display());
    let (_, checks) = doctor(&user, &[settings[0], ("TERRET_BLOB_URL", &url)]).await;
    assert_found(&checks, "blob store", "broken", "not a directory");
    assert_found(&checks, "Redis", "broken", "TERRET_DATABASE_URL");
}

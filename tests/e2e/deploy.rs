//! `deploy/`, held against its own linters and against the binary. Nothing here is deployed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use terret_testkit::{command, scratch_dir, suite_variable};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
const REQUIRED_VALUES: &str = "--set=image=terret:test,secret=settings,tlsSecret=tls";
const EVERY_OPTION: &str = "--set=otlpEndpoint=http://collector:4318,autoscaling.enabled=true,\
    autoscaling.prometheusUrl=http://prometheus,serviceMonitor.enabled=true,serviceMonitor.keySecret=key,\
    ingress.enabled=true,ingress.host=terret.test,runner.pod.runtimeClassName=gvisor,runner.storage.className=fast";

#[track_caller]
fn printed(output: Output) -> String {
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

/// It is given no cluster and no engine to talk to.
fn linter(variable: &str, args: &[&str], directory: &Path) -> Output {
    let home = scratch_dir();
    let mut linter = Command::new(suite_variable(variable));
    linter.env_clear().env("HOME", home.path()).current_dir(directory).args(args).output().unwrap()
}

fn helm(args: &[&str]) -> Output {
    linter("TERRET_TEST_HELM", args, &Path::new(DEPLOY).join("helm/terret"))
}

fn words<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    words
        .filter(|word| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_alphabetic)))
        .collect()
}

#[track_caller]
fn assert_role_takes(role: &str, settings: &str) {
    let help = printed(command().args([role, "--help"]).output().unwrap());
    assert!(words(settings, "TERRET_").contains("TERRET_DRAIN_SECONDS"), "{settings}");
    for prefix in ["TERRET_", "--"] {
        let (used, known) = (words(settings, prefix), words(&help, prefix));
        let unknown: Vec<_> = used.difference(&known).collect();
        assert!(unknown.is_empty(), "the {role} does not take {unknown:?}");
    }
}

/// The first number after `label`.
fn number_after(text: &str, label: &str) -> u64 {
    let mut runs = text.split_once(label).unwrap().1.split(|c: char| !c.is_ascii_digit());
    runs.find_map(|digits| digits.parse().ok()).unwrap()
}

#[test]
#[ignore = "needs Helm and Docker Compose"]
fn the_chart_lints_and_gives_each_role_its_own_settings_and_time_to_drain() {
    printed(helm(&["lint", ".", "--strict", REQUIRED_VALUES]));
    printed(helm(&["lint", ".", "--strict", REQUIRED_VALUES, EVERY_OPTION]));
    assert!(
        String::from_utf8_lossy(&helm(&["template", ".", "--set=image=a,secret=b"]).stderr)
            .contains("set tlsSecret")
    );

    for role in ["console", "gateway", "runner"] {
        let (only, drain) =
            (format!("--show-only=templates/{role}.yaml"), format!("--set={role}.drainSeconds=7000"));
        let manifest = printed(helm(&["template", ".", REQUIRED_VALUES, EVERY_OPTION, &only, &drain]));
        assert_role_takes(role, &manifest);
        assert_eq!(number_after(&manifest, "TERRET_DRAIN_SECONDS"), 7000);
        assert!(number_after(&manifest, "terminationGracePeriodSeconds") >= 7030, "{role}");
        assert_eq!(manifest.contains("envFrom"), role == "gateway", "only gateways get the whole Secret");
        assert_eq!(
            manifest.contains("replicas:"),
            role != "runner",
            "the autoscaler sets the runners' number"
        );
    }
}

#[test]
#[ignore = "needs Helm and Docker Compose"]
fn the_compose_file_has_no_default_secret_and_gives_each_role_its_own_settings() {
    let copy = scratch_dir();
    for name in ["compose.yaml", "make-secrets.sh"] {
        fs::copy(format!("{DEPLOY}/compose/{name}"), copy.path().join(name)).unwrap();
    }
    let config = || linter("TERRET_TEST_COMPOSE", &["config", "--format=json"], copy.path());
    let make_secrets = || {
        printed(Command::new("sh").arg(copy.path().join("make-secrets.sh")).output().unwrap());
        [".env", "gateway.key"].map(|name| fs::read_to_string(copy.path().join(name)).unwrap())
    };
    let secrets = make_secrets();
    assert_eq!(make_secrets(), secrets);

    let project: Value = serde_json::from_str(&printed(config())).unwrap();
    let services = project["services"].as_object().unwrap().values();
    let mut roles = Vec::new();
    for service in services.filter(|service| service["build"].is_object()) {
        let (role, variables) = (service["command"][0].as_str().unwrap(), &service["environment"]);
        assert_role_takes(role, &format!("{} {variables}", service["command"]));
        let grace: jiff::SignedDuration = service["stop_grace_period"].as_str().unwrap().parse().unwrap();
        assert!(grace.as_secs() as u64 >= number_after(&variables.to_string(), "TERRET_DRAIN_SECONDS") + 30);
        assert_eq!(service["networks"].get("storage").is_some(), role == "gateway");
        roles.push(role);
    }
    assert_eq!(roles, ["console", "gateway", "gateway", "runner", "runner"]);

    for line in secrets[0].lines() {
        fs::write(copy.path().join(".env"), secrets[0].replace(line, "")).unwrap();
        assert!(
            String::from_utf8_lossy(&config().stderr).contains("run make-secrets.sh"),
            "{line} has a default"
        );
    }
}

mod cluster {
    use terret_testkit::{Stack, eventually};

    use super::*;
    use crate::monitoring::scrape;

    #[tokio::test]
    #[ignore = "needs Helm, Docker Compose and the cluster's servers"]
    async fn what_the_dashboard_the_autoscaler_and_the_manual_name_is_exported() {
        let mut cluster = Stack::builder().cluster(1, 1).await;
        let exported = scrape(&cluster.api).await.into_keys().collect::<Vec<_>>().join("\n");
        let assert_exported = |query: &str| {
            assert!(!words(query, "terret_").is_empty(), "{query}");
            for name in words(query, "terret_") {
                assert!(words(&exported, "terret_").contains(name), "{name} is not exported");
            }
        };
        let only = "--show-only=templates/autoscaler.yaml";
        assert_exported(&printed(helm(&["template", ".", REQUIRED_VALUES, EVERY_OPTION, only])));
        let dashboard: Value =
            serde_json::from_str(include_str!("../../deploy/grafana-dashboard.json")).unwrap();
        assert_exported(&dashboard["templating"].to_string());
        for target in dashboard["panels"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|panel| panel["targets"].as_array().unwrap())
        {
            let query = target["expr"].as_str().unwrap();
            assert_exported(query);
            if let Some(label) = target["legendFormat"]
                .as_str()
                .and_then(|legend| legend.strip_prefix("{{")?.strip_suffix("}}"))
            {
                let name = words(query, "terret_").pop_first().unwrap();
                let has_label =
                    |series: &str| series.starts_with(name) && series.contains(&format!("{label}="));
                assert!(exported.lines().any(has_label), "{name} has no label {label}");
            }
        }
        let family = |name: &str| {
            ["_bucket", "_sum", "_count"].iter().fold(name, |name, end| name.trim_end_matches(end)).to_owned()
        };
        let families = |text: &str| words(text, "terret_").into_iter().map(family).collect::<BTreeSet<_>>();
        assert_eq!(families(include_str!("../../docs/monitoring.md")), families(&exported));

        let until_redis_is = async |api, up: f64| {
            eventually("Redis's state", async || (scrape(api).await["terret_redis_up"] == up).then_some(()))
                .await
        };
        until_redis_is(&cluster.api, 1.0).await;
        cluster.redis.stop().await;
        until_redis_is(&cluster.api, 0.0).await;
    }
}

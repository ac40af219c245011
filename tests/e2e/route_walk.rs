//! Every operation in the API description, called with no key, a read-only key and another tenant's key.

use std::collections::BTreeSet;

use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use terret_mcp_fixture::Fixture;
use terret_testkit::{API_KEY, Answer, Api, PROVIDER_KEY, Stack, check_exchange, description};

use self::Stranger::*;
use crate::support::{guarded_task, next_item};

/// What another tenant gets, with every scope but `operator`.
#[derive(Clone, Copy)]
enum Stranger {
    /// 404, because the request names an object of the first tenant.
    Hidden,
    /// 200, with nothing of the first tenant in it.
    Own,
    /// 200, because the path holds the credential.
    Shared,
    /// 403.
    Refused,
    /// That status, as the owner does: the route is for passwords and cookies, and no key opens it.
    Always(u16),
}

/// A route, the scope that it needs, what a stranger gets, and a body. Each `{name}` comes from `Objects`.
struct Row(&'static str, &'static str, Stranger, &'static str);

const PUBLIC: &str = "";
const ANY: &str = "any";
const FORM: &str = "a multipart form";
const CONNECTION: &str = r#"{"name":"{connection_name}","provider":"openai","base_url":"{provider}"}"#;

#[rustfmt::skip]
const ROWS: &[Row] = &[
    Row("GET /healthz", PUBLIC, Own, ""),
    Row("GET /readyz", PUBLIC, Own, ""),
    Row("GET /openapi.json", PUBLIC, Own, ""),
    Row("GET /v1/uhp", PUBLIC, Own, ""),
    Row("GET /v1/bases", "read", Own, ""),
    Row("GET /v1/models", "read", Own, ""),
    Row("GET /v1/models/{model}", "read", Own, ""),

    Row("POST /v1/responses", "run", Hidden, r#"{"input":"x","previous_response_id":"{response}"}"#),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":"x","metadata":{"session_id":"{session}"}}"#),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":"x","metadata":{"harness_id":"{harness}"}}"#),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":[{"role":"user","content":[{"type":"input_file","file_id":"{upload}"}]}]}"#),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":[{"role":"user","content":[{"type":"input_file","file_id":"{artifact}"}]}]}"#),
    Row("POST /{harness}/v1/responses", "run", Hidden, r#"{"input":"x"}"#),
    Row("GET /v1/responses/{response}", "read", Hidden, ""),
    Row("GET /v1/responses/{running}", "read", Hidden, ""),
    Row("GET /api/harness/v1/responses/{running}?stream=true", "read", Hidden, ""),
    Row("GET /v1/responses/{response}/input_items", "read", Hidden, ""),
    Row("GET /v1/responses/{response}/trace", "read", Hidden, ""),
    Row("GET /v1/responses/{response}/provenance", "read", Hidden, ""),
    Row("GET /v1/responses/{response}/support_bundle", "read", Hidden, ""),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":"x","previous_response_id":"{response}","branch":true}"#),
    Row("POST /v1/responses/{response}/replay", "run", Hidden, ""),
    Row("POST /v1/preflight", "run", Own, r#"{"input":"x","previous_response_id":"{response}"}"#),
    Row("GET /v1/input_requests", "read", Own, ""),
    Row("GET /v1/approvals", "read", Own, ""),
    Row("GET /v1/approvals/{approval}", "read", Hidden, ""),
    Row("POST /v1/approvals/{approval}/decision", "run", Hidden, r#"{"decision":"deny"}"#),
    Row("POST /v1/responses/{running}/steer", "run", Hidden, r#"{"input":"x","background":true}"#),
    Row("POST /v1/responses/{running}/cancel", "run", Hidden, ""),
    Row("DELETE /v1/responses/{response}", "run", Hidden, ""),

    Row("GET /v1/sessions", "read", Own, ""),
    Row("GET /v1/sessions?harness={harness}", "read", Own, ""),
    Row("GET /v1/sessions/{session}", "read", Hidden, ""),
    Row("GET /v1/sessions/{session}/turns", "read", Hidden, ""),
    Row("GET /v1/sessions/{session}/terminal", "manage", Hidden, ""),
    Row("GET /v1/sessions/{session}/diff", "read", Hidden, ""),
    Row("GET /v1/sessions/{session}/patch?response_id={response}", "read", Hidden, ""),
    Row("POST /v1/sessions/{cloned_session}/push", "manage", Hidden, r#"{"branch":"walk","message":"m"}"#),
    Row("PATCH /v1/sessions/{session}", "run", Hidden, r#"{"title":"Renamed"}"#),
    Row("POST /v1/sessions/{busy_session}/cancel", "run", Hidden, ""),
    Row("DELETE /v1/sessions/{session}", "run", Hidden, ""),
    Row("DELETE /v1/traces/{session}", "run", Hidden, ""),
    Row("GET /v1/sessions/{session}/share", "run", Hidden, ""),
    Row("POST /v1/sessions/{session}/share", "run", Hidden, ""),
    Row("POST /v1/sessions/{session}/share", "run", Hidden, r#"{"enabled":false}"#),
    Row("DELETE /v1/sessions/{session}/share", "run", Hidden, ""),
    Row("GET /v1/shares/{share}", PUBLIC, Shared, ""),
    Row("GET /v1/shares/{share}/files/{artifact}/content", PUBLIC, Shared, ""),

    Row("GET /v1/files", "read", Own, ""),
    Row("POST /v1/files", "run", Own, FORM),
    Row("GET /v1/files/{upload}", "read", Hidden, ""),
    Row("GET /v1/files/{upload}/content", "read", Hidden, ""),
    Row("GET /v1/files/{artifact}/content", "read", Hidden, ""),
    Row("DELETE /v1/files/{upload}", "run", Hidden, ""),
    Row("GET /v1/sessions/{session}/files", "read", Hidden, ""),
    Row("GET /v1/sessions/{session}/files/archive", "read", Hidden, ""),
    Row("GET /v1/containers/{container}/files/{artifact}/content", "read", Hidden, ""),
    Row("GET /v1/containers/{session}/files/{artifact}/content", "read", Hidden, ""),
    Row("GET /v1/containers/{container}/files/{artifact}/pdf", "read", Hidden, ""),

    Row("GET /v1/harnesses", "read", Own, ""),
    Row("POST /v1/harnesses", "manage", Own, r#"{"name":"Another","base":"stand-in"}"#),
    Row("GET /v1/harnesses/{harness}", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/models", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/events", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/skills/{skill}/files", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/plugins/{plugin}/files", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/plugin", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/plugin/archive", "read", Hidden, ""),
    Row("PUT /v1/harnesses/{harness}", "manage", Hidden, r#"{"name":"Renamed"}"#),
    Row("DELETE /v1/harnesses/{harness}", "manage", Hidden, ""),
    Row("POST /v1/mcp/probe", "manage", Hidden, r#"{"harness_id":"{harness}","server":{"name":"tools","url":"{mcp}","auth":"secret:{secret}"}}"#),

    Row("GET /v1/environments", "read", Own, ""),
    Row("POST /v1/environments", "manage", Own, r#"{"name":"Another"}"#),
    Row("GET /v1/environments/runtimes", "read", Own, ""),
    Row("GET /v1/environments/packages/check?manager=apt&spec=greeter", "manage", Own, ""),
    Row("GET /v1/environments/{environment}", "read", Hidden, ""),
    Row("PUT /v1/environments/{environment}", "manage", Hidden, r#"{"name":"Renamed"}"#),
    Row("GET /v1/environments/{environment}/harnesses", "read", Hidden, ""),
    Row("GET /v1/environments/{environment}/files", "read", Hidden, ""),
    Row("GET /v1/environments/{environment}/files/{note}", "read", Hidden, ""),
    Row("PUT /v1/environments/{environment}/files/{note}", "manage", Hidden, "Changed."),
    Row("POST /v1/environments/{environment}/directories", "manage", Hidden, r#"{"path":"new"}"#),
    Row("POST /v1/environments/{environment}/import", "manage", Hidden, r#"{"git":{"url":"{repository}"}}"#),
    Row("GET /v1/environments/{environment}/builds/{version}", "read", Hidden, ""),
    Row("GET /v1/environments/{environment}/versions", "read", Hidden, ""),
    Row("POST /v1/environments/{environment}/versions/{version}/activate", "manage", Hidden, ""),
    Row("POST /v1/responses", "run", Hidden, r#"{"input":"x","metadata":{"environment":"{environment}"}}"#),
    Row("POST /v1/harnesses", "manage", Hidden, r#"{"base":"stand-in","environment":"{environment}"}"#),
    Row("POST /v1/environments/{environment}/build", "manage", Hidden, ""),
    Row("DELETE /v1/environments/{environment}/files/{note}", "manage", Hidden, ""),
    Row("DELETE /v1/environments/{environment}", "manage", Hidden, ""),

    Row("GET /v1/connections", "manage", Own, ""),
    Row("GET /v1/connections?tenant_id={tenant}", "manage", Hidden, ""),
    Row("POST /v1/connections?tenant_id={tenant}", "manage", Hidden, r#"{"name":"another","provider":"openai","base_url":"{provider}","api_key":"{provider_key}"}"#),
    Row("GET /v1/connections/{connection}", "manage", Hidden, ""),
    Row("GET /v1/connections/{connection}?tenant_id={tenant}", "manage", Hidden, ""),
    Row("PUT /v1/connections/{connection}", "manage", Hidden, CONNECTION),
    Row("PUT /v1/connections/{connection}?tenant_id={tenant}", "manage", Hidden, CONNECTION),
    Row("POST /v1/connections/{connection}/test", "manage", Hidden, ""),
    Row("POST /v1/connections/{connection}/test?tenant_id={tenant}", "manage", Hidden, ""),
    Row("DELETE /v1/connections/{connection}", "manage", Hidden, ""),
    Row("DELETE /v1/connections/{connection}?tenant_id={tenant}", "manage", Hidden, ""),
    Row("GET /v1/chains", "manage", Own, ""),
    Row("GET /v1/chains?tenant_id={tenant}", "manage", Hidden, ""),
    Row("PUT /v1/chains", "manage", Own, r#"{"chains":{}}"#),
    Row("PUT /v1/chains?tenant_id={tenant}", "manage", Hidden, r#"{"chains":{}}"#),
    Row("GET /v1/usage?group_by=key,harness", "read", Own, ""),
    Row("GET /v1/usage?tenant_id={tenant}", "read", Hidden, ""),

    Row("GET /v1/webhooks", "manage", Own, ""),
    Row("POST /v1/webhooks", "manage", Own, r#"{"url":"{mcp}","events":["input_request.created"]}"#),
    Row("GET /v1/webhooks/{webhook}", "manage", Hidden, ""),
    Row("PATCH /v1/webhooks/{webhook}", "manage", Hidden, r#"{"description":"Changed"}"#),
    Row("POST /v1/webhooks/{webhook}/test", "manage", Hidden, ""),
    Row("GET /v1/webhooks/{webhook}/deliveries", "manage", Hidden, ""),
    Row("POST /v1/webhooks/{webhook}/deliveries/{delivery}/redeliver", "manage", Hidden, ""),
    Row("DELETE /v1/webhooks/{webhook}", "manage", Hidden, ""),

    Row("GET /v1/runs", "read", Own, ""),
    Row("GET /v1/runs?definition_id={workflow}", "read", Own, ""),
    Row("GET /v1/runs/{arena}", "read", Hidden, ""),
    Row("GET /v1/runs/{arena}/events", "read", Hidden, ""),
    Row("POST /v1/arenas", "run", Own, r#"{"input":"hi","entrants":[{"harness_id":"{base}"},{"harness_id":"{base}"}]}"#),
    Row("POST /v1/arenas", "run", Hidden, r#"{"input":"hi","entrants":[{"harness_id":"{base}"},{"harness_id":"{harness}"}]}"#),
    Row("POST /v1/arenas/{arena}/turns", "run", Hidden, r#"{"input":"more"}"#),
    Row("POST /v1/arenas/{other_arena}/entrants/{entrant}/retry", "run", Hidden, ""),
    Row("GET /v1/workflows", "read", Own, ""),
    Row("POST /v1/workflows", "manage", Own, r#"{"name":"another","steps":[{"id":"a","type":"person","prompt":"Sure?"}]}"#),
    Row("GET /v1/workflows/{workflow}", "read", Hidden, ""),
    Row("GET /v1/workflows/{definition_name}", "read", Hidden, ""),
    Row("PUT /v1/workflows/{workflow}", "manage", Hidden, r#"{"name":"{definition_name}","steps":[{"id":"a","type":"person","prompt":"Sure?"}]}"#),
    Row("POST /v1/workflows/{workflow}/runs", "run", Hidden, ""),
    Row("POST /v1/runs/{paused_run}/steps/{step}/decision", "run", Hidden, r#"{"decision":"approve"}"#),
    Row("POST /v1/runs/{paused_run}/resume", "run", Hidden, ""),
    Row("POST /v1/runs/{paused_run}/cancel", "run", Hidden, ""),
    Row("POST /v1/runs/{ended_run}/dismiss", "run", Hidden, ""),
    Row("GET /v1/schedules", "read", Own, ""),
    Row("GET /v1/schedule_preview?cron=0+0+29+2+*", "read", Own, ""),
    Row("POST /v1/schedules", "manage", Own, r#"{"name":"another","cron":"0 0 29 2 *","task":{"input":"hi"}}"#),
    Row("POST /v1/schedules", "manage", Hidden, r#"{"name":"third","cron":"0 0 29 2 *","workflow":"{workflow}"}"#),
    Row("GET /v1/schedules/{schedule}", "read", Hidden, ""),
    Row("PUT /v1/schedules/{schedule}", "manage", Hidden, r#"{"name":"{definition_name}","cron":"1 0 29 2 *","task":{"input":"hi"}}"#),
    Row("POST /v1/schedules/{schedule}/pause", "manage", Hidden, ""),
    Row("POST /v1/schedules/{schedule}/resume", "manage", Hidden, ""),
    Row("POST /v1/schedules/{schedule}/runs", "run", Hidden, ""),
    Row("DELETE /v1/schedules/{schedule}", "manage", Hidden, ""),
    Row("DELETE /v1/workflows/{workflow}", "manage", Hidden, ""),
    Row("DELETE /v1/runs/{ended_run}", "run", Hidden, ""),
    Row("GET /v1/memories", "read", Own, ""),
    Row("GET /v1/memories?parent={memory}", "read", Hidden, ""),
    Row("GET /v1/memories/providers", "read", Own, ""),
    Row("GET /v1/memories/types", "read", Own, ""),
    Row("POST /v1/memories", "run", Hidden, r#"{"name":"Below","parent_id":"{memory}"}"#),
    Row("GET /v1/memories/{memory}", "read", Hidden, ""),
    Row("PUT /v1/memories/{memory}", "run", Hidden, r#"{"name":"Renamed"}"#),
    Row("GET /v1/memories/{memory}/grants", "run", Hidden, ""),
    Row("POST /v1/memories/{memory}/grants", "run", Hidden, r#"{"principal":"group:everyone","privileges":["read"]}"#),
    Row("GET /v1/memories/{memory}/records", "read", Hidden, ""),
    Row("POST /v1/memories/{memory}/records", "run", Hidden, r#"{"title":"x"}"#),
    Row("GET /v1/memories/{memory}/records/{record}", "read", Hidden, ""),
    Row("GET /v1/memories/{memory}/records/{record}/history", "read", Hidden, ""),
    Row("GET /v1/memories/{memory}/records/{record}/content/{index}", "read", Hidden, ""),
    Row("PATCH /v1/memories/{memory}/records/{record}", "run", Hidden, r#"{"title":"x"}"#),
    Row("POST /v1/memories/{memory}/observe", "run", Hidden, r#"{"episodes":[{"content":"x"}]}"#),
    Row("POST /v1/memories/{memory}/recall", "read", Hidden, r#"{"text":"x"}"#),
    Row("POST /v1/memories/{memory}/graph", "read", Hidden, ""),
    Row("GET /v1/memories/{memory}/prime", "read", Hidden, ""),
    Row("GET /v1/harnesses/{harness}/memories", "read", Hidden, ""),
    Row("PUT /v1/harnesses/{harness}/memories", "manage", Hidden, r#"{"observe":true}"#),
    Row("DELETE /v1/memories/{memory}/records/{record}", "run", Hidden, ""),
    Row("POST /v1/memories/{memory}/erase", "run", Hidden, r#"{"record_ids":["{record}"]}"#),
    Row("DELETE /v1/memories/{memory}/grants/{grant}", "run", Hidden, ""),
    Row("DELETE /v1/memories/{memory}", "run", Hidden, ""),

    Row("GET /v1/evals", "read", Own, ""),
    Row("POST /v1/evals", "manage", Own, r#"{"name":"another","pairs":[{"harness_id":"{base}"}],"cases":[{"input":"hi","expected":"ok"}]}"#),
    Row("POST /v1/evals", "manage", Hidden, r#"{"name":"third","pairs":[{"harness_id":"{base}"}],"cases":[{"from_response_id":"{response}","expected":"ok"}]}"#),
    Row("GET /v1/evals/{eval}", "read", Hidden, ""),
    Row("PUT /v1/evals/{eval}", "manage", Hidden, r#"{"name":"{eval_name}","pairs":[{"harness_id":"{base}"}],"cases_text":"input,expected\nhi,ok"}"#),
    Row("PUT /v1/evals/{eval}/baseline", "manage", Hidden, r#"{"run_id":"{eval_run}"}"#),
    Row("POST /v1/evals/{eval}/runs", "run", Hidden, ""),
    Row("GET /v1/runs/{eval_run}/trials", "read", Hidden, ""),
    Row("GET /v1/routes", "read", Own, ""),
    Row("POST /v1/routes", "manage", Hidden, r#"{"name":"another","strategy":"cheapest","eval":"{eval}","min_pass_rate":0.5}"#),
    Row("GET /v1/routes/{route}", "read", Hidden, ""),
    Row("POST /{eval_name}/v1/responses", "run", Hidden, r#"{"input":"x"}"#),
    Row("PUT /v1/routes/{route}", "manage", Hidden, r#"{"name":"{eval_name}","strategy":"weighted","pairs":[{"harness_id":"{base}","weight":1}]}"#),
    Row("DELETE /v1/routes/{route}", "manage", Hidden, ""),
    Row("DELETE /v1/evals/{eval}", "manage", Hidden, ""),

    Row("GET /v1/secrets", "manage", Own, ""),
    Row("DELETE /v1/secrets/{secret}", "manage", Hidden, ""),
    Row("GET /v1/keys", "manage", Own, ""),
    Row("GET /v1/keys?tenant_id={tenant}", "manage", Hidden, ""),
    Row("POST /v1/keys?tenant_id={tenant}", "manage", Hidden, r#"{"name":"k","scopes":["read"]}"#),
    Row("PATCH /v1/keys/{key}", "manage", Hidden, r#"{"monthly_budget_usd":1}"#),
    Row("PATCH /v1/keys/{key}?tenant_id={tenant}", "manage", Hidden, r#"{"monthly_budget_usd":1}"#),
    Row("DELETE /v1/keys/{key}", "manage", Hidden, ""),
    Row("DELETE /v1/keys/{key}?tenant_id={tenant}", "manage", Hidden, ""),
    Row("GET /v1/audit", "manage", Own, ""),
    Row("GET /v1/audit?tenant_id={tenant}", "manage", Hidden, ""),
    Row("GET /v1/users", "manage", Own, ""),
    Row("GET /v1/users?tenant_id={tenant}", "manage", Hidden, ""),
    Row("POST /v1/users?tenant_id={tenant}", "manage", Hidden, r#"{"username":"another","password":"a long password","role":"viewer"}"#),
    Row("PATCH /v1/users/{user}", "manage", Hidden, r#"{"role":"member"}"#),
    Row("PATCH /v1/users/{user}?tenant_id={tenant}", "manage", Hidden, r#"{"role":"member"}"#),
    Row("DELETE /v1/users/{user}", "manage", Hidden, ""),
    Row("DELETE /v1/users/{user}?tenant_id={tenant}", "manage", Hidden, ""),
    Row("GET /v1/me", ANY, Own, ""),
    Row("PUT /v1/me/password", ANY, Always(404), r#"{"current_password":"a long password","password":"another password"}"#),
    Row("POST /v1/sign_in", PUBLIC, Always(401), r#"{"key":"not a key"}"#),
    Row("POST /v1/sign_out", ANY, Own, ""),
    Row("GET /metrics", "operator", Refused, ""),
    Row("GET /v1/runners", "operator", Refused, ""),
    Row("PATCH /v1/runners/{runner}", "operator", Refused, r#"{"draining":false}"#),
    Row("POST /v1/bases/{base}/install", "operator", Refused, ""),
    Row("GET /v1/tenants", "operator", Refused, ""),
    Row("POST /v1/tenants", "operator", Refused, r#"{"name":"third"}"#),
    Row("GET /v1/tenants/{tenant}", "manage", Hidden, ""),
    Row("PATCH /v1/tenants/{tenant}", "operator", Refused, r#"{"max_running_tasks":9}"#),
    // Last, because it gives the stranger a secret of the same name.
    Row("PUT /v1/secrets/{secret}", "manage", Own, r#"{"value":"another value"}"#),
];

const MCP_TOKEN: &str = "the-token-of-the-mcp-server";

thread_local!(static HTTP: reqwest::Client = reqwest::Client::builder().no_proxy().build().unwrap());

/// The first tenant's objects, by the names that the rows use.
struct Objects(Vec<(&'static str, String)>);

impl Objects {
    async fn make(stack: &Stack, mcp: &Fixture) -> Self {
        let (api, secret, skill) = (&stack.api, "private-secret", "private-skill");
        api.put(&format!("/v1/secrets/{secret}"), json!({ "value": MCP_TOKEN })).await.ok();
        let plugin = crate::plugins::package("private-plugin", json!({}), &[]);
        let files = json!([{ "path": "SKILL.md", "content": "Be brief." }]);
        let harness = json!({ "name": "Private", "base": "stand-in", "skills": [{ "name": skill, "files": files }], "plugins": [plugin] });
        let harness = api.post("/v1/harnesses", harness).await.ok();
        // A PDF is its own preview, so that route needs no converter.
        let task =
            json!({ "input": "[[sh:echo %PDF- > a.pdf]]", "metadata": { "harness_id": harness["id"] } });
        let response = api.complete(task).await;
        let artifact = &api.get(&Api::session_path(&response, "/files")).await.ok()["files"][0];
        let share = api.post(&Api::session_path(&response, "/share"), json!({})).await.ok();
        let upload = Answer::to(api.request(reqwest::Method::POST, "/v1/files").multipart(form())).await.ok();
        let (_, key) = stack.key(&["read"]).await;
        let (name, provider) =
            (key["id"].as_str().unwrap().replace("key", "via"), stack.model.origin().to_owned() + "/v1");
        let connection = json!({ "name": name, "provider": "openai", "base_url": provider, "api_key": PROVIDER_KEY, "models": ["private-model"] });
        let connection = api.post("/v1/connections", connection).await.ok();
        api.put("/v1/chains", json!({ "chains": { "private-model": [name] } })).await.ok();
        let user = json!({ "username": name, "password": "a long password", "role": "viewer" });
        let user = api.post("/v1/users", user).await.ok();
        let asking = json!({ "rules": [{ "tool": "shell", "action": "ask" }] });
        let mut stream = api.stream(guarded_task(api, "stand-in", asking, "[[sh:true]][[wait]]").await).await;
        let webhook = api.post("/v1/webhooks", json!({ "url": mcp.http_url(), "enabled": false })).await.ok();
        let delivery = api.post(&crate::webhooks::path(&webhook, "/test"), json!({})).await.ok();
        let running = stream.created().await;
        let approval = next_item(&mut stream, "approval_request").await;
        let asker = api.run(r#"[[mcp:ask_user:{"kind":"confirm","prompt":"Sure?"}]]"#).await;

        let cloned = crate::git::pushable(api).await;
        let repository = api.get(&Api::session_path(&cloned, "")).await.ok()["repository"]["url"].take();
        let environment = crate::environments::Environment::built(api, &name, "Private.").await;
        let memory = api.post("/v1/memories", json!({ "name": "Private" })).await.ok();
        let within = |rest| format!("/v1/memories/{}/{rest}", memory["id"].as_str().unwrap());
        let grant = json!({ "principal": "group:everyone", "privileges": ["read"] });
        let grant = api.post(&within("grants"), grant).await.ok();
        let record = json!({ "content": [{ "type": "file", "file": { "id": upload["id"] } }] });
        let record = api.post(&within("records"), record).await.ok();
        let runners = api.get("/v1/runners").await.ok();

        let named = [
            ("tenant", &key["tenant_id"]),
            ("key", &key["id"]),
            ("user", &user["id"]),
            ("secret", &json!(secret)),
            ("harness", &harness["id"]),
            ("skill", &json!(skill)),
            ("plugin", &harness["plugins"][0]["name"]),
            ("response", &response["id"]),
            ("session", &response["metadata"]["session_id"]),
            ("running", &running["id"]),
            ("busy_session", &running["metadata"]["session_id"]),
            ("approval", &approval["id"]),
            ("asker", &asker["id"]),
            ("cloned_session", &cloned["metadata"]["session_id"]),
            ("container", &artifact["container_id"]),
            ("artifact", &artifact["id"]),
            ("upload", &upload["id"]),
            ("share", &share["id"]),
            ("connection", &connection["id"]),
            ("connection_name", &connection["name"]),
            ("private_model", &connection["models"][0]),
            ("provider", &connection["base_url"]),
            ("provider_key", &json!(PROVIDER_KEY)),
            ("environment", &json!(environment.id)),
            ("repository", &repository),
            ("webhook", &webhook["id"]),
            ("delivery", &delivery["id"]),
            ("memory", &memory["id"]),
            ("grant", &grant["id"]),
            ("record", &record["id"]),
            ("mcp", &json!(mcp.http_url())),
            ("runner", &runners["runners"][0]["id"]),
        ];
        Self(named.map(|(name, value)| (name, value.as_str().unwrap().to_owned())).into())
    }

    /// Adds those that the rows of runs and definitions use.
    async fn with_automation(mut self, api: &Api) -> Self {
        let objects = [crate::automation::objects(api).await, crate::evals::objects(api).await].concat();
        self.0.extend(objects.into_iter().map(|(name, value)| (name, value.as_str().unwrap().to_owned())));
        self
    }

    fn fill(&self, template: &str) -> String {
        let common = template.replace("{model}", "first").replace("{base}", "stand-in");
        let common = common.replace("{note}", "note").replace("{version}", "1");
        let common = common.replace("{entrant}", "0").replace("{step}", "gate").replace("{index}", "0");
        self.0.iter().fold(common, |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
    }
}

fn form() -> Form {
    Form::new().part("file", Part::text("Some text.").file_name("a.txt"))
}

impl Row {
    fn operation(&self) -> String {
        self.0.split_once(' ').map(|(method, path)| operation(method, path)).unwrap()
    }

    /// For a caller that has the scope and owns the objects.
    fn status(&self) -> u16 {
        if let Always(status) = self.2 { status } else { 200 }
    }

    fn only_reads(&self) -> bool {
        self.0.starts_with("GET ") || self.0 == "POST /v1/mcp/probe"
    }

    /// The status and the body, except that of a stream.
    async fn call(&self, stack: &Stack, objects: &Objects, key: Option<&str>) -> (u16, String) {
        let (method, path) = self.0.split_once(' ').unwrap();
        let url = stack.url.clone() + &objects.fill(path);
        let request = HTTP.with(|http| http.request(method.parse().unwrap(), url));
        let request = match self.3 {
            "" => request,
            FORM => request.multipart(form()),
            body => request.header("content-type", "application/json").body(objects.fill(body)),
        };
        let request = key.into_iter().fold(request, |request, key| request.bearer_auth(key));
        if path.ends_with("/events") || path.ends_with("stream=true") {
            return (request.send().await.unwrap().status().as_u16(), String::new());
        }
        let answer = Answer::to(request).await;
        if answer.status == 200 {
            let (path, body) = (objects.fill(path), serde_json::from_str(&objects.fill(self.3)).ok());
            check_exchange(&method.parse().unwrap(), path.split('?').next().unwrap(), body.as_ref(), &answer);
        }
        (answer.status, String::from_utf8_lossy(&answer.bytes).into_owned())
    }
}

/// `get /v1/files/{}` for every spelling of that operation.
fn operation(method: &str, path: &str) -> String {
    let path = &path[path.find("/v1/").unwrap_or(0)..path.find('?').unwrap_or(path.len())];
    let segments: Vec<&str> =
        path.split('/').map(|part| if part.starts_with('{') { "{}" } else { part }).collect();
    format!("{} {}", method.to_lowercase(), segments.join("/"))
}

#[test]
fn every_operation_has_a_row_with_its_described_scope() {
    let mut described = BTreeSet::new();
    for (path, methods) in description()["paths"].as_object().unwrap() {
        for (method, about) in methods.as_object().unwrap() {
            let scopes = about["security"][0]["key"].as_array();
            let strongest =
                scopes.map_or(PUBLIC, |scopes| scopes.last().and_then(Value::as_str).unwrap_or(ANY));
            described.insert((operation(method, path), strongest));
            let mut parameters = about["parameters"].as_array().into_iter().flatten();
            if parameters.any(|each| each["name"] == "tenant_id" && each["in"] == "query") {
                let tried =
                    |row: &Row| row.operation() == operation(method, path) && row.0.contains("tenant_id=");
                assert!(ROWS.iter().any(tried), "no row for {method} {path} names the first tenant");
            }
        }
    }
    let walked: BTreeSet<_> = ROWS.iter().map(|row| (row.operation(), row.1)).collect();
    let (missing, stale): (Vec<_>, Vec<_>) =
        (described.difference(&walked).collect(), walked.difference(&described).collect());
    assert!(missing.is_empty() && stale.is_empty(), "no row for {missing:?}; no operation for {stale:?}");
}

async fn start() -> (Stack, Fixture) {
    let stack = Stack::builder().set("allow-addresses", "127.0.0.1/32").start().await;
    (stack, Fixture::start(Some(MCP_TOKEN)).unwrap())
}

/// Without this, a 404 for a stranger could be a mistake in the row.
#[tokio::test]
async fn the_owner_reaches_every_row() {
    let (stack, mcp) = start().await;
    let mut objects = Objects::make(&stack, &mcp).await.with_automation(&stack.api).await;
    for row in ROWS {
        let (status, body) = row.call(&stack, &objects, Some(API_KEY)).await;
        assert_eq!(status, row.status(), "{}: {body}", row.0);
        // What those within a memory delete, no later row needs.
        let deletes = row.0.starts_with("DELETE ") && !row.0.contains("/memories/");
        if deletes || row.3.contains("false") {
            stack.api.post(&objects.fill("/v1/responses/{running}/cancel"), json!({})).await.ok();
            let fresh = Objects::make(&stack, &mcp).await.0;
            objects.0.retain(|(name, _)| fresh.iter().all(|(replaced, _)| replaced != name));
            objects.0.extend(fresh);
        }
    }
}

/// Without root, another tenant is refused some things for that reason alone.
mod as_root {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn nobody_else_sees_or_changes_more_than_they_may() {
        let (stack, mcp) = start().await;
        let objects = Objects::make(&stack, &mcp).await.with_automation(&stack.api).await;
        let (stranger, (_, reader)) = (stack.tenant_key("other").await, stack.key(&["read"]).await);
        let owners_view = async || {
            let mut view = Vec::new();
            // An operator would see what the stranger rightly does in its own tenant.
            for row in ROWS.iter().filter(|row| row.only_reads() && row.1 != "operator") {
                view.push((row.0, row.call(&stack, &objects, Some(API_KEY)).await));
            }
            view
        };
        let before = owners_view().await;

        for row @ &Row(route, scope, as_stranger, body) in ROWS {
            let expect = async |who: &str, key: Option<&str>, expected: u16| {
                let (status, answer) = row.call(&stack, &objects, key).await;
                assert_eq!(status, expected, "{route} {body} with {who}: {answer}");
                answer
            };
            expect("no key", None, if scope == PUBLIC { row.status() } else { 401 }).await;
            let may_read = [PUBLIC, ANY, "read"].contains(&scope);
            expect("a read-only key", reader["secret"].as_str(), if may_read { row.status() } else { 403 })
                .await;
            let status = match as_stranger {
                Hidden => 404,
                Own | Shared | Always(_) => row.status(),
                Refused => 403,
            };
            let answer = expect("another tenant's key", Some(&stranger), status).await;
            let asked = objects.fill(route) + &objects.fill(body);
            let leaked = objects.0.iter().find(|(_, value)| answer.contains(value) && !asked.contains(value));
            assert!(leaked.is_none() || matches!(as_stranger, Shared), "{route} shows {leaked:?}: {answer}");
        }

        for (before, after) in before.iter().zip(owners_view().await) {
            assert_eq!(*before, after);
        }
    }
}

use serde_json::{Value, json};
use terret_testkit::Stack;

use super::{define, pair};

fn with(mut body: Value, changes: &Value) -> Value {
    body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    body
}

#[tokio::test]
async fn a_definition_saves_again_as_it_was_read_and_a_bad_one_names_its_field() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let saved = "\u{feff}Question;Answer;Notes\r\n\"One; two\";3;easy\r\n\r\nFour;5;\r\n";
    let eval = define(api, "Sums", json!({ "cases_text": saved, "description": "Adds" })).await;
    assert_eq!(
        eval["cases"],
        json!([{ "id": "1", "input": "One; two", "expected": "3" }, { "id": "2", "input": "Four", "expected": "5" }])
    );
    let lines = "{\"input\": \"One; two\", \"expected\": 3}\r\n\r\n{\"prompt\": \"Four\", \"ideal\": \"5\"}";
    assert_eq!(define(api, "sums", json!({ "cases_text": lines })).await["cases"], eval["cases"]);
    assert_eq!(api.put("/v1/evals/sums", eval.clone()).await.ok()["cases"], eval["cases"]);
    let listed = &api.get("/v1/evals").await.ok()["evals"][0];
    assert_eq!(
        json!([listed["name"], listed["description"], listed["case_count"]]),
        json!(["sums", "Adds", 2])
    );

    let sound =
        json!({ "name": "other", "pairs": [pair("first")], "cases": [{ "input": "a", "expected": 1 }] });
    let check = |check: Value| json!({ "checks": [check] });
    let judge = |judge: Value, min_score| {
        check(json!({ "type": "judge", "judge": judge, "rubric": "Good", "min_score": min_score }))
    };
    let cases = |count| vec![json!({ "input": "a", "expected": "b" }); count];
    let deep = format!(
        r#"{{"input":[{{"role":"user","content":"a","x":{}{}}}],"expected":"a"}}"#,
        "[".repeat(124),
        "]".repeat(124)
    );
    for (change, param, words) in [
        (json!({ "cases": [], "cases_text": deep }), "cases_text", "nested 100 deep"),
        (json!({ "pairs": [] }), "pairs", "between 1 and 12"),
        (json!({ "pairs": [pair("third")] }), "pairs[0].model", "third"),
        (json!({ "pairs": [{ "harness_id": "nobody" }] }), "pairs[0].harness_id", "nobody"),
        (json!({ "repeat": 2 }), "repeat", "not a field"),
        (json!({ "max_drop": 5 }), "max_drop", "0.05"),
        (json!({ "cases": cases(2001) }), "cases", "2000"),
        (json!({ "cases": cases(201), "repeats": 100 }), "repeats", "20100 trials"),
        (json!({ "cases": [{ "input": "a" }] }), "cases[0].expected", "needs 'expected'"),
        (json!({ "cases": [{ "input": "a", "expected": 1.5 }] }), "cases[0].expected", "quotes"),
        (json!({ "cases": [{ "expected": "a" }] }), "cases[0].input", "either"),
        (
            json!({ "cases": [{ "from_response_id": "resp_1", "expected": "a" }] }),
            "cases[0].from_response_id",
            "no response",
        ),
        (
            json!({ "cases": [with(judge(pair("third"), 7), &json!({ "input": "a" }))] }),
            "cases[0].checks[0].judge.model",
            "third",
        ),
        (
            check(json!({ "type": "command", "command": "true", "timeout_seconds": 99_999 })),
            "checks[0].timeout_seconds",
            "3600",
        ),
        (json!({ "cases_text": "input\na" }), "cases_text", "not both"),
        (
            json!({ "cases": [], "cases_text": "id,input,expected\na,b,c\n\na,d,e" }),
            "cases_text",
            "line 4: An earlier case",
        ),
        (json!({ "task": { "repository": { "url": "ftp://a" } } }), "task.repository.url", "http"),
        (check(json!({ "type": "pattern", "pattern": "(?=a)" })), "checks[0].pattern", "look-around"),
        (check(json!({ "type": "exact", "valu": "a" })), "checks[0]", "valu"),
        (check(json!({ "type": "contains", "value": " " })), "checks[0].value", "empty"),
        (check(json!({ "type": "file", "path": "../home/a" })), "checks[0].path", "within the workspace"),
        (
            check(json!({ "type": "json_schema", "schema": { "$ref": "other.json" } })),
            "checks[0].schema",
            "only to parts of itself",
        ),
        (judge(pair("first"), 11), "checks[0].min_score", "1 to 10"),
        (judge(pair("third"), 5), "checks[0].judge.model", "third"),
    ] {
        let error = api.post("/v1/evals", with(sound.clone(), &change)).await.json["error"].take();
        assert!(
            error["param"] == param && error["message"].as_str().unwrap().contains(words),
            "{param}: {error}"
        );
    }

    let sound = json!({ "name": "best", "strategy": "cheapest", "eval": eval["id"], "min_pass_rate": 0.8 });
    let route = api.post("/v1/routes", sound.clone()).await.ok();
    assert_eq!(api.put("/v1/routes/best", route).await.ok()["eval"], "sums");
    let weighted = |harness: &str, weight: f64| json!({ "strategy": "weighted", "eval": null, "min_pass_rate": null, "pairs": [{ "harness_id": harness, "weight": weight }] });
    for (change, param) in [
        (json!({ "name": "Stand-In" }), "name"),
        (json!({ "name": "codex" }), "name"),
        (json!({ "eval": "nothing" }), "eval"),
        (json!({ "min_pass_rate": 80 }), "min_pass_rate"),
        (json!({ "min_pass_rate": null }), "min_pass_rate"),
        (json!({ "strategy": "weighted" }), "pairs"),
        (json!({ "fallback": pair("third") }), "fallback.model"),
        (weighted("stand-in", -1.0), "pairs[0].weight"),
        (weighted("stand-in", 0.0), "pairs"),
        (weighted("best", 1.0), "pairs[0].harness_id"),
    ] {
        let refusal = api
            .post("/v1/routes", with(with(sound.clone(), &json!({ "name": "other" })), &change))
            .await
            .json;
        assert_eq!(refusal["error"]["param"], param, "{change}: {refusal}");
    }

    // Otherwise a key that cannot read another's task could have it run again.
    let (past, (manager, _)) = (api.complete("Private").await, stack.key(&["manage", "run"]).await);
    let eval = json!({ "name": "past", "pairs": [pair("first")], "cases": [{ "from_response_id": past["id"], "expected": "ok" }] });
    manager.post("/v1/evals", eval).await.refused(403, "insufficient_scope");
}

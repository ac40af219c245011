use serde_json::{Value, json};
use terret_testkit::{Api, Stack};

use super::runs::quiz;
use super::{completed, define, pair, priced};

fn via(route: &str) -> Value {
    json!({ "input": "Go", "metadata": { "harness_id": route } })
}

fn chosen(response: &Value) -> Value {
    let route = &response["metadata"]["route"];
    assert_eq!(
        [&route["model"], &route["harness_id"]],
        [&response["model"], &response["metadata"]["harness_id"]]
    );
    json!([route["model"], route["basis"]])
}

#[tokio::test]
async fn a_route_follows_every_run_of_its_eval_and_a_session_stays_where_it_began() {
    let (stack, _prices) = priced(Stack::builder()).await;
    let (api, pairs) = (&stack.api, [pair("first"), pair("second")]);
    define(api, "quiz", json!({ "cases": [quiz(0), quiz(50)], "pairs": pairs })).await;
    let mut route = json!({ "name": "best", "strategy": "cheapest", "eval": "quiz", "min_pass_rate": 0.3 });
    api.post("/v1/routes", route.clone()).await.ok();
    let refusal = api.try_run(via("best")).await.refused(503, "harness_unavailable");
    assert!(refusal["message"].as_str().unwrap().contains("has no completed run"), "{refusal}");
    route["fallback"] = pair("second");
    api.put("/v1/routes/best", route).await.ok();
    let early = api.complete(via("best")).await;
    assert_eq!(chosen(&early), json!(["second", "fallback"]));

    let run = completed(api, "quiz").await;
    let routed = api
        .post(
            "/Best/v1/responses",
            json!({ "input": "Go", "model": "second", "metadata": { "route": "forged" } }),
        )
        .await
        .ok();
    assert_eq!(chosen(&routed), json!(["first", "evidence"]));
    assert_eq!(
        [&routed["metadata"]["route"]["run_id"], &routed["metadata"]["ignored_fields"]],
        [&run["id"], &json!(["metadata.route", "model"])]
    );
    assert!(routed["metadata"]["route"]["reason"].as_str().unwrap().contains("2 of 2"), "{routed:#}");

    // Nobody looks at the route between the run that moves it and one that is too thin to.
    stack.model.set_error_rate("first", 100);
    define(api, "quiz", json!({ "cases": [quiz(0), quiz(50)], "pairs": pairs })).await;
    completed(api, "quiz").await;
    stack.model.set_error_rate("first", 0);
    define(api, "quiz", json!({ "cases": [quiz(0)], "pairs": pairs })).await;
    completed(api, "quiz").await;
    assert_eq!(chosen(&api.complete(via("best")).await), json!(["second", "kept"]));
    let audit = api.get("/v1/audit").await.ok().to_string();
    assert_eq!(audit.matches("route.move").count(), 2);

    let mut named_again = via("best");
    named_again["previous_response_id"] = routed["id"].clone();
    assert_eq!(chosen(&api.complete(named_again.clone()).await), json!(["first", "session"]));
    // Its harness's default model is `first`.
    let followed = api.follow_up(&early, "More").await;
    assert_eq!(chosen(&followed), json!(["second", "session"]));
    let changed = api
        .complete(json!({ "input": "Go", "previous_response_id": followed["id"], "model": "first" }))
        .await;
    assert_eq!((&changed["model"], changed["metadata"].get("route")), (&json!("first"), None));
    let stranger = stack.tenant("stranger").await;
    stranger.try_run(via("best")).await.refused(404, "harness_not_found");
    api.delete("/v1/routes/best").await.ok();
    assert_eq!(chosen(&api.complete(named_again).await), json!(["first", "session"]));
    api.try_run(via("best")).await.refused(404, "harness_not_found");

    splits_by_weight(api).await;
}

#[tokio::test]
async fn the_fastest_pair_is_the_one_with_the_lowest_median_in_the_scorecard() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let slow_on_first =
        json!({ "input": "[[sh:test $MODEL = second || sleep 1]][[say:ok]]", "expected": "ok" });
    let eval = json!({ "cases": [slow_on_first], "repeats": 4, "pairs": [pair("first"), pair("second")] });
    define(api, "race", eval).await;
    let run = completed(api, "race").await;
    let scores = run["eval"]["scores"].as_array().unwrap();
    let millis = |score: &Value, percentile| score[format!("duration_p{percentile}_ms")].as_u64().unwrap();
    assert!((1000..=millis(&scores[0], 95)).contains(&millis(&scores[0], 50)), "{run:#}");
    let bound = |name| (scores[0]["pass_rate"][name].as_f64().unwrap() * 1000.0).round();
    assert_eq!([bound("low"), bound("high")], [510.0, 1000.0], "Wilson's interval for 4 of 4");

    let route = json!({ "name": "quick", "strategy": "fastest", "eval": "race", "min_pass_rate": 0.5 });
    api.post("/v1/routes", route).await.ok();
    let quickest = scores.iter().min_by_key(|score| millis(score, 50)).unwrap();
    assert_eq!(chosen(&api.complete(via("quick")).await), json!([quickest["pair"]["model"], "evidence"]));
}

async fn splits_by_weight(api: &Api) {
    let other = api.post("/v1/harnesses", json!({ "base": "stand-in" })).await.ok();
    let pairs = json!([
        { "harness_id": "stand-in", "weight": 1 },
        { "harness_id": "stand-in", "model": "second", "weight": 0 },
        { "harness_id": other["id"], "model": "second", "effort": "high", "weight": 1 },
    ]);
    api.post("/v1/routes", json!({ "name": "split", "strategy": "weighted", "pairs": pairs })).await.ok();
    let mut seen = std::collections::BTreeSet::new();
    // All forty fall on one side once in 500,000,000,000 times.
    for _ in 0..40 {
        let plan = api.post("/v1/preflight", via("split")).await.ok();
        seen.insert((plan["harness_id"] == other["id"], plan["model"].as_str().unwrap().to_owned()));
    }
    assert_eq!(Vec::from_iter(seen), [(false, "first".into()), (true, "second".into())]);
    let route = api.complete(via("split")).await["metadata"]["route"].take();
    assert_eq!(route["effort"] == "high", route["harness_id"] == other["id"]);
    assert!(route["basis"] == "weight" && route["reason"].as_str().unwrap().contains("50%"), "{route}");
}

use serde_json::json;
use terret_protocol::money::Price;
use terret_protocol::provider::Tokens;

use crate::Prices;

fn rates(price: Option<Price>) -> Option<[f64; 4]> {
    price.map(|Price { rates, .. }| {
        [rates.input, rates.cache_read, rates.cache_write, rates.output].map(f64::from)
    })
}

#[test]
fn a_model_has_its_vendors_price_under_any_id() {
    let prices = Prices::new(None).unwrap();
    let cases = [
        ("us.anthropic.claude-opus-4-8-v1:0", Some([5.0, 0.5, 6.25, 25.0])),
        ("openai/gpt-5.5", Some([5.0, 0.5, 5.0, 30.0])),
        ("MiniMax-M4", Some([0.8, 0.05, 0.8, 3.1])),
        ("anthropic/claude-opus-4.8-fast", None),
        ("z-ai/glm-5.4:free", None),
        ("llama3:8b", None),
    ];
    for (model, expected) in cases {
        assert_eq!(rates(prices.price("any", model)), expected, "{model}");
    }
    let cost = |input| prices.price("any", "gpt-6.2-sol").unwrap().of(Tokens { input, ..Tokens::default() });
    assert_eq!(json!([cost(272_000), cost(272_001)]), json!([0.544, 1.088004]));
}

#[test]
fn the_manuals_example_overrides_the_table_however_it_is_saved() {
    let manual = include_str!("../../../docs/prices.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    for text in [example.to_owned(), format!("\u{feff}{}", example.replace('\n', "\r\n"))] {
        let prices = Prices::new(Some(&text)).unwrap();
        let cases = [
            ("any", "models/gemini-3.8-flash", Some([1.2, 0.12, 1.2, 6.0])),
            ("any", "Acme/Coder-XL", Some([1.0, 1.0, 1.0, 4.0])),
            ("bedrock-eu", "eu.anthropic.claude-opus-5", Some([5.5, 0.55, 6.875, 27.5])),
            ("bedrock-eu", "eu.anthropic.claude-sonnet-5", Some([2.0, 0.2, 2.5, 10.0])),
            ("any", "claude-opus-5", Some([5.0, 0.5, 6.25, 25.0])),
            ("ollama", "llama3:8b", Some([0.0; 4])),
            ("any", "llama3:8b", None),
        ];
        for (connection, model, expected) in cases {
            assert_eq!(rates(prices.price(connection, model)), expected, "{connection} {model}");
        }
        assert_eq!(prices.price("any", "acme/coder-xl").unwrap().long_context.unwrap().above_tokens, 200_000);
        assert!(manual.contains(&format!("checked on {}.", prices.date())));
    }
}

#[test]
fn a_mistake_in_the_overrides_is_named() {
    let cases = [
        ("[model]", "unknown field `model`"),
        ("[models]\nx = { input = 1 }", "missing field `output`"),
        ("[models]\nx = { input = 1, output = 2, cached = 1 }", "unknown field `cached`"),
        ("[models]\nx = { input = -1, output = 2 }", "from 0 to"),
        ("[models]\nx = { input = nan, output = 2 }", "from 0 to"),
        ("[models]\n\nx = { input = \"$1\", output = 2 }", "line 3"),
        ("[models]\nx = 3", "a table such as"),
        ("[models]\ngpt-5.5 = { input = 1, output = 2 }", "in quotes"),
        ("[models.x]\ninput = 1\noutput = 2\nlong_context = { input = 2, output = 4 }", "`above_tokens`"),
        ("[models]\no3 = { input = 1, output = 2 }\n'openai/o3' = { input = 1, output = 2 }", "priced twice"),
    ];
    for (text, cause) in cases {
        let error = Prices::new(Some(text)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

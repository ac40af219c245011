//! Finds what an approval policy's patterns match among a call's arguments.

use serde_json::Value;

/// `places` are keys with dots between, and lists on the way are gone through. Only the places that the
/// definition names count, since a model can add an argument that its tool ignores.
pub fn find(arguments: &Value, places: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for place in places {
        collect(arguments, &place.split('.').filter(|key| !key.is_empty()).collect::<Vec<_>>(), &mut found);
    }
    found
}

fn collect(value: &Value, keys: &[&str], found: &mut Vec<String>) {
    match (value, keys) {
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, keys, found)),
        (Value::String(text), []) => found.push(text.clone()),
        (Value::Object(fields), [key, rest @ ..]) => {
            fields.get(*key).into_iter().for_each(|field| collect(field, rest, found))
        }
        _ => {}
    }
}

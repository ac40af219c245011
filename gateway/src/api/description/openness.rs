//! A later release may add a field to any answer, so no schema that an answer uses may forbid one. Requests that
//! share such a schema still refuse unknown fields.

use std::collections::BTreeSet;

use serde_json::Value;

pub fn open_answers(api: &mut Value) {
    let (mut left, mut seen) = (Vec::new(), BTreeSet::new());
    for path in api["paths"].as_object_mut().unwrap().values_mut() {
        for operation in path.as_object_mut().unwrap().values_mut() {
            open(&mut operation["responses"], &mut left);
        }
    }
    while let Some(pointer) = left.pop() {
        if seen.insert(pointer.clone()) {
            open(api.pointer_mut(&pointer).unwrap(), &mut left);
        }
    }
}

/// Adds what it refers to to `pointers`.
fn open(value: &mut Value, pointers: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| name != "additionalProperties" || *value != false);
            pointers.extend(fields.get("$ref").and_then(Value::as_str).map(|target| target.replace('#', "")));
            fields.values_mut().for_each(|value| open(value, pointers));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| open(item, pointers)),
        _ => {}
    }
}

//! Looking into JSON without decoding it.
//!
//! Values stay as the text that was sent. That is cheap, keeps what is not edited byte for byte, and
//! tolerates the half surrogate pairs that JavaScript writes and a Rust string cannot hold.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Far more than any API object has. It bounds the search for duplicates.
const MAX_FIELDS: usize = 256;
/// Each level is scanned again, so depth multiplies the work.
const MAX_DEPTH: usize = 8;

/// A JSON object in which no key occurs twice, so that every reader of it sees the same thing.
#[derive(Default)]
pub struct Object<'a> {
    fields: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    edited: bool,
}

/// Where an object's fields lie in its text, which spares a large one a second reading.
pub struct Outline(Vec<(String, Range<usize>)>);

impl Outline {
    /// `object` has just been parsed from `text`.
    pub fn of(object: &Object, text: &[u8]) -> Self {
        let place = |(key, value): &(Cow<str>, Cow<str>)| {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            (key.to_string(), start..start + value.len())
        };
        Self(object.fields.iter().map(place).collect())
    }

    pub fn over<'a>(&'a self, text: &'a str) -> Object<'a> {
        let fields = self.0.iter().map(|(key, place)| (key.into(), text[place.clone()].into()));
        Object { fields: fields.collect(), edited: false }
    }
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The JSON text of a field, unless it is absent or null.
    pub fn raw(&self, key: &str) -> Option<&str> {
        let (_, value) = self.fields.iter().find(|(name, _)| name == key)?;
        (value != "null").then_some(value)
    }

    /// A field, if it has that type.
    pub fn get<'s, T: Deserialize<'s>>(&'s self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    pub fn object(&self, key: &str) -> Option<Object<'_>> {
        self.get(key)
    }

    /// The objects in the list at `key`.
    pub fn objects(&self, key: &str) -> Vec<Object<'_>> {
        self.get(key).unwrap_or_default()
    }

    /// About how many bytes the values of `keys` hold.
    pub fn size(&self, keys: &[&str]) -> usize {
        keys.iter().filter_map(|key| self.raw(key)).map(|raw| raw.len().saturating_sub(2)).sum()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.text(key).is_some_and(|value| value == text)
    }

    /// The first of `keys` that has a value, in any letter case.
    pub fn first_of<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        let has = |key: &str| {
            self.fields.iter().any(|(name, value)| name.eq_ignore_ascii_case(key) && value != "null")
        };
        keys.iter().copied().find(|key| has(key))
    }

    /// Sets a field to `json`, which prints as JSON text.
    pub fn set(&mut self, key: &'static str, json: impl fmt::Display) {
        let json = Cow::Owned(json.to_string());
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            Some((_, value)) if *value == json => return,
            Some((_, value)) => *value = json,
            None => self.fields.push((key.into(), json)),
        }
        self.edited = true;
    }

    /// Drops a field, in any letter case, unless it is one of the `harmless` texts.
    pub fn remove_unless(&mut self, key: &str, harmless: &[&str]) {
        let count = self.fields.len();
        self.fields.retain(|(name, value)| {
            !name.eq_ignore_ascii_case(key) || harmless.contains(&value.trim_matches('"'))
        });
        self.edited |= self.fields.len() < count;
    }

    /// Changes the object at `key`, or a new one if there is none.
    pub fn edit(&mut self, key: &'static str, change: impl FnOnce(&mut Object)) {
        let mut inner = self.object(key).unwrap_or_default();
        change(&mut inner);
        if inner.edited {
            let inner = inner.to_string();
            self.set(key, inner);
        }
    }

    /// Drops the objects that `unwanted` picks from the list at `key`.
    pub fn remove_from_list(&mut self, key: &'static str, unwanted: impl Fn(&Object) -> bool) {
        let Some(items) = self.get::<Vec<&RawValue>>(key) else { return };
        let kept = items.iter().map(|item| item.get());
        let kept: Vec<_> =
            kept.filter(|item| !Object::parse(item).is_ok_and(|item| unwanted(&item))).collect();
        if kept.len() < items.len() {
            let list = format!("[{}]", kept.join(","));
            self.set(key, list);
        }
    }

    pub fn is_edited(&self) -> bool {
        self.edited
    }

    /// Shows `check` every object that is reached from this one through `keys` alone.
    pub fn walk(&self, keys: &[&str], check: &mut Check) -> Result<(), String> {
        self.walk_below(keys, MAX_DEPTH, check)
    }

    fn walk_below(&self, keys: &[&str], depth_left: usize, check: &mut Check) -> Result<(), String> {
        for raw in keys.iter().filter_map(|key| self.raw(key)) {
            each_object(raw, &mut |object| {
                let depth_left = depth_left.checked_sub(1).ok_or("the request is nested too deeply")?;
                check(object)?;
                object.walk_below(keys, depth_left, check)
            })?;
        }
        Ok(())
    }
}

/// Looks at an object, and may refuse it with a reason.
pub type Check<'c> = dyn FnMut(&Object) -> Result<(), String> + 'c;

/// Shows `check` the object or the list of objects in `raw`. A scalar holds none.
fn each_object(raw: &str, check: &mut Check) -> Result<(), String> {
    let unreadable = |error| format!("the request is malformed: {error}");
    match raw.as_bytes().first() {
        Some(b'{') => check(&Object::parse(raw).map_err(unreadable)?),
        Some(b'[') => {
            serde_json::Deserializer::from_str(raw).deserialize_seq(List(check)).map_err(unreadable)?
        }
        _ => Ok(()),
    }
}

struct List<'l, 'c>(&'l mut Check<'c>);

impl<'de> Visitor<'de> for List<'_, '_> {
    type Value = Result<(), String>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut verdict = Ok(());
        while let Some(object) = list.next_element::<Object>()? {
            verdict = verdict.and_then(|()| (self.0)(&object));
        }
        Ok(verdict)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields)
    }
}

struct Fields;

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields {
    type Value = Object<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields: Vec<(Cow<str>, Cow<str>)> = Vec::new();
        while let Some((Key(key), value)) = map.next_entry::<Key, &RawValue>()? {
            if fields.len() == MAX_FIELDS {
                return Err(A::Error::custom(format_args!("an object has more than {MAX_FIELDS} fields")));
            }
            // Some servers match keys without regard to case.
            if fields.iter().any(|(name, _)| name.eq_ignore_ascii_case(&key)) {
                return Err(A::Error::custom("a key occurs twice"));
            }
            fields.push((key, value.get().into()));
        }
        Ok(Object { fields, edited: false })
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("{")?;
        for (index, (key, value)) in self.fields.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(formatter, "{separator}{}:{value}", serde_json::Value::from(key.as_ref()))?;
        }
        formatter.write_str("}")
    }
}

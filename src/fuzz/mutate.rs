//! Damages a sample a little: in its bytes, in its JSON's shape, or in its words.

use fastrand::Rng;
use serde_json::{Value, json};

/// What parsers look for, and characters whose width or case is awkward.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\"", "\\", "{", "}", "[", "]", ",", ":", "null", "-0", "1e999", "\\u0000", "\\ud83d", "\\udc00", "\u{feff}", "\0",
    "\n", "\r", "\r\n", "\n\n", " ", "\t", "\u{a0}", "\u{2028}", "é", "İ", "ß", "€", "😀", "data:", "data: [DONE]\n\n",
    "::", "::back 2", "::pin ", "<", ">", "</", "<note>", "</note>", "<think>", "</think>", "[keepwarm] ", "├─ ",
    "Today's date: 2031-01-02", " M src/é.rs", "x-anthropic-billing-header: 7", "cwd: /", "18446744073709551615",
    "[[[[[[[[[[[[", "]]]]]]]]]]]]", "\"messages\":", "\"tools\":[],",
];

pub struct Mutator(pub Rng);

impl Mutator {
    pub fn bytes(&mut self, sample: &[u8]) -> Vec<u8> {
        let mut bytes = sample.to_vec();
        for _ in 0..self.0.usize(1..4) {
            let start = self.0.usize(..=bytes.len());
            let end = (start + self.0.usize(..24)).min(bytes.len());
            let (range, with) = match self.0.u8(..12) {
                0 => (start..bytes.len(), Vec::new()),
                1 => (start..end.min(start + 1), vec![self.0.u8(..)]),
                2..5 => (start..end, Vec::new()),
                5..7 => (start..start, bytes[start..end].repeat(self.0.usize(1..12))),
                _ => (start..start, self.piece().into()),
            };
            bytes.splice(range, with);
        }
        bytes
    }

    pub fn text(&mut self, sample: &str) -> String {
        String::from_utf8_lossy(&self.bytes(sample.as_bytes())).into()
    }

    /// Still JSON, so that it gets past the syntax.
    pub fn value(&mut self, sample: &Value) -> Value {
        let mut value = sample.clone();
        for _ in 0..self.0.usize(1..4) {
            let donor = self.within(&mut sample.clone()).take();
            let spot = self.within(&mut value);
            match spot {
                Value::String(text) if self.0.u8(..4) > 0 => *text = self.text(text),
                Value::Array(items) if !items.is_empty() && self.0.u8(..4) > 0 => {
                    let (from, to) = (self.0.usize(..items.len()), self.0.usize(..items.len()));
                    match self.0.u8(..3) {
                        0 => _ = items.remove(from),
                        1 => items.insert(to, items[from].clone()),
                        _ => items.swap(from, to),
                    }
                }
                Value::Object(fields) if self.0.bool() => fields.retain(|_, _| self.0.u8(..4) > 0),
                _ if self.0.bool() => *spot = donor,
                _ => {
                    *spot = json!([null, true, -1, 0, 0.5, u64::MAX, "", self.piece(), [], {}, [[]]])
                        [self.0.usize(..11)]
                    .take()
                }
            }
        }
        value
    }

    /// A body that is damaged in either way.
    pub fn body(&mut self, sample: &Value) -> Vec<u8> {
        if self.0.bool() { self.value(sample).to_string().into() } else { self.bytes(format!("{sample:#}").as_bytes()) }
    }

    fn within<'a>(&mut self, value: &'a mut Value) -> &'a mut Value {
        let count = value.as_array().map(Vec::len).or(value.as_object().map(serde_json::Map::len)).unwrap_or(0);
        if count == 0 || self.0.u8(..6) == 0 {
            return value;
        }
        // Squared, so that the messages, which the samples have first, get most of the damage.
        let at = (self.0.f64().powi(if value.get("model").is_some() { 2 } else { 1 }) * count as f64) as usize;
        match value {
            Value::Object(fields) => self.within(fields.values_mut().nth(at).unwrap()),
            items => self.within(&mut items[at]),
        }
    }

    fn piece(&mut self) -> &'static str {
        PIECES[self.0.usize(..PIECES.len())]
    }
}

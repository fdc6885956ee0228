//! Whether a program written against one JSON Schema or OpenAPI document works against another.

use std::collections::HashSet;

use serde_json::{Value, json};

/// What a program sends may be allowed more, and what it reads may be promised more.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Sent,
    Read,
}

struct Comparison<'a> {
    /// The documents in which references are looked up.
    old: &'a Value,
    new: &'a Value,
    /// The references that are being followed, for a schema may hold itself.
    open: HashSet<(String, Use)>,
}

/// For the schemas of something that a program sends.
pub fn input_breaks(old: &Value, new: &Value) -> Vec<String> {
    Comparison { old, new, open: HashSet::new() }.schema("", old, new, Use::Sent)
}

pub fn openapi_breaks(old: &Value, new: &Value) -> Vec<String> {
    let (mut comparison, mut breaks) = (Comparison { old, new, open: HashSet::new() }, Vec::new());
    breaks.extend(changed("the base", &old["servers"][0]["url"], &new["servers"][0]["url"]));
    let unnamed =
        fields(&old["components"]["schemas"]).filter(|(name, _)| new["components"]["schemas"][name].is_null());
    breaks.extend(unnamed.map(|(name, _)| format!("the schema {name} is gone")));
    for (path, methods) in fields(&old["paths"]) {
        for (method, operation) in fields(methods) {
            breaks.extend(comparison.operation(&format!("{method} {path}"), operation, &new["paths"][path][method]));
        }
    }
    breaks
}

impl Comparison<'_> {
    fn operation(&mut self, place: &str, old: &Value, new: &Value) -> Vec<String> {
        if new.is_null() {
            return vec![format!("{place} is gone")];
        }
        let mut breaks = Vec::from_iter(changed(place, &old["operationId"], &new["operationId"]));
        breaks.extend(self.schema(place, &inputs(old), &inputs(new), Use::Sent));
        for (status, response) in fields(&old["responses"]) {
            for (kind, body) in fields(&response["content"]) {
                let now = &new["responses"][status]["content"][kind]["schema"];
                if !body["schema"].is_null() {
                    breaks.extend(self.schema(&format!("{place} {status}"), &body["schema"], now, Use::Read));
                }
            }
        }
        breaks
    }

    fn schema(&mut self, place: &str, old: &Value, new: &Value, usage: Use) -> Vec<String> {
        if new.is_null() {
            return vec![format!("{place} is gone")];
        }
        let (old, new, mut breaks) = (choices(old), choices(new), Vec::new());
        let is_alike = |one: &Value, other: &Value| one["type"] == other["type"] && one["$ref"] == other["$ref"];
        for old in old.iter().filter(|old| usage == Use::Sent || old["type"] != "null") {
            let tries = new.iter().filter(|new| is_alike(old, new)).map(|new| self.choice(place, old, new, usage));
            breaks
                .extend(tries.min_by_key(Vec::len).unwrap_or(vec![format!("{place} can no longer be {}", kind(old))]));
        }
        let unknown = new.iter().filter(|new| usage == Use::Read && !old.iter().any(|old| is_alike(old, new)));
        breaks.extend(unknown.map(|new| format!("{place} can now be {}", kind(new))));
        breaks
    }

    /// Both are of one type, or refer to one name.
    fn choice(&mut self, place: &str, old: &Value, new: &Value, usage: Use) -> Vec<String> {
        if let Some(target) = old["$ref"].as_str() {
            if !self.open.insert((target.into(), usage)) {
                return Vec::new();
            }
            let [old, new] = [self.old, self.new].map(|document| document.pointer(&target[1..]).unwrap_or_default());
            let breaks = self.schema(place, old, new, usage);
            self.open.remove(&(target.into(), usage));
            return breaks;
        }
        let mut breaks = Vec::new();
        let beyond = |one: &Value, other: &Value, key: &str| -> Vec<Value> {
            items(&one[key]).filter(|item| !items(&other[key]).any(|known| known == *item)).cloned().collect()
        };
        match usage {
            Use::Sent => breaks.extend(beyond(new, old, "required").iter().map(|name| format!("{place} needs {name}"))),
            Use::Read => {
                breaks.extend(beyond(old, new, "required").iter().map(|name| format!("{place} may lack {name}")))
            }
        }
        if new["enum"].is_array() {
            breaks.extend(beyond(old, new, "enum").iter().map(|name| format!("{place} can no longer be {name}")));
            breaks.extend((usage == Use::Sent && old["enum"].is_null()).then(|| format!("{place} takes fewer values")));
        }
        for (name, field) in fields(&old["properties"]) {
            breaks.extend(self.schema(&format!("{place}/{name}"), field, &new["properties"][name], usage));
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| old[key].is_object()) {
            breaks.extend(self.schema(&format!("{place}/*"), &old[key], &new[key], usage));
        }
        for (index, part) in items(&old["allOf"]).enumerate() {
            breaks.extend(self.schema(place, part, &new["allOf"][index], usage));
        }
        breaks
    }
}

/// An operation's parameters and body, as the fields of one object.
fn inputs(operation: &Value) -> Value {
    let parameters = items(&operation["parameters"]).map(|given| {
        let name = ["in", "name"].map(|key| given[key].as_str().unwrap()).join(" ");
        (name, &given["schema"], &given["required"])
    });
    let body = &operation["requestBody"];
    let bodies = fields(&body["content"]).map(|(kind, content)| (kind.clone(), &content["schema"], &body["required"]));
    let all: Vec<_> = parameters.chain(bodies).collect();
    json!({
        "properties": Value::from_iter(all.iter().map(|(name, schema, _)| (name.clone(), (*schema).clone()))),
        "required": Value::from_iter(all.iter().filter(|(_, _, needed)| **needed == true).map(|(name, ..)| name.clone())),
    })
}

/// The forms that a value may take, each of one type.
fn choices(schema: &Value) -> Vec<Value> {
    let typed = |kind: &Value| crate::harness::with(schema.clone(), "type", kind.clone());
    match (schema["oneOf"].as_array().or(schema["anyOf"].as_array()), schema["type"].as_array()) {
        (Some(forms), _) => forms.iter().flat_map(choices).collect(),
        (_, Some(kinds)) => kinds.iter().map(typed).collect(),
        _ => vec![schema.clone()],
    }
}

fn kind(schema: &Value) -> &str {
    schema["$ref"].as_str().or(schema["type"].as_str()).unwrap_or("anything")
}

fn changed(place: &str, old: &Value, new: &Value) -> Option<String> {
    (old != new).then(|| format!("{place} was {old}, and is {new}"))
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[test]
fn a_document_may_grow_and_be_reworded_but_nothing_else() {
    let body = |name: &str| json!({"content": {"json": {"schema": {"$ref": format!("#/components/schemas/{name}")}}}});
    let old = json!({
        "paths": {"/a": {"post": {
            "summary": "Does it",
            "parameters": [{"name": "limit", "in": "query", "required": false, "schema": {"type": "integer"}}],
            "requestBody": body("Order"),
            "responses": {"200": body("Report")},
        }}},
        "components": {"schemas": {
            "Order": {"type": "object", "required": [], "properties": {"way": {"type": "string", "enum": ["x", "y"]}}},
            "Report": {"type": "object", "required": ["id"], "properties": {
                "id": {"type": "string"},
                "parts": {"type": "array", "items": {"$ref": "#/components/schemas/Report"}},
            }},
        }},
    });
    let (operation, order, report) = ("/paths/~1a/post", "/components/schemas/Order", "/components/schemas/Report");
    for (object, field, value, expected) in [
        (operation, "/summary", json!("Does that"), ""),
        (order, "/properties/way/enum", json!(["x", "y", "z"]), ""),
        (order, "/properties/way/type", json!(["string", "null"]), ""),
        (report, "/required", json!(["id", "parts"]), ""),
        (operation, "", Value::Null, "post /a is gone"),
        (operation, "/parameters", json!([]), "post /a/query limit is gone"),
        (operation, "/parameters/0/required", json!(true), r#"post /a needs "query limit""#),
        (operation, "/parameters/0/schema/type", json!("string"), "post /a/query limit can no longer be integer"),
        (order, "", Value::Null, "the schema Order is gone; post /a/json is gone"),
        (order, "/required", json!(["way"]), r#"post /a/json needs "way""#),
        (order, "/properties/way/enum", json!(["x"]), r#"post /a/json/way can no longer be "y""#),
        (report, "/required", json!([]), r#"post /a 200 may lack "id""#),
        (report, "/properties/id", Value::Null, "post /a 200/id is gone"),
        (report, "/properties/id/type", json!(["string", "null"]), "post /a 200/id can now be null"),
        (report, "/properties/parts/items", Value::Null, "post /a 200/parts/* is gone"),
    ] {
        let mut new = old.clone();
        *new.pointer_mut(&format!("{object}{field}")).unwrap() = value;
        assert_eq!(openapi_breaks(&old, &new).join("; "), expected);
    }
}

//! Whether one JSON value still holds all that another did.

use serde_json::{Value, json};

/// The places at which `new` lacks or differs from `old`. Only objects may have grown.
pub fn losses(old: &Value, new: &Value) -> Vec<String> {
    let under = |name: String, losses: Vec<String>| losses.into_iter().map(move |loss| format!("/{name}{loss}"));
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let within = |name, old| new.get(name).map_or(vec![" is gone".into()], |new| losses(old, new));
            old.iter().flat_map(|(name, old)| under(name.clone(), within(name, old))).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let pairs = old.iter().zip(new).enumerate();
            pairs.flat_map(|(index, (old, new))| under(index.to_string(), losses(old, new))).collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!(" was {old}, and is {new}")],
    }
}

#[test]
fn only_a_new_field_is_no_loss() {
    let old = json!({"rows": [{"id": 1, "title": null}]});
    for (new, expected) in [
        (json!({"rows": [{"id": 1, "title": null, "more": 2}], "next": 3}), &[][..]),
        (json!({"rows": [{"id": 1}]}), &["/rows/0/title is gone"]),
        (json!({"rows": [{"id": "1", "title": null}]}), &[r#"/rows/0/id was 1, and is "1""#]),
        (json!({"rows": []}), &[r#"/rows was [{"id":1,"title":null}], and is []"#]),
    ] {
        assert_eq!(losses(&old, &new), expected);
    }
}

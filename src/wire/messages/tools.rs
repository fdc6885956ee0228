//! Tools as Chat's plain functions. Those that the API defines and the client runs come with no schema, so it is here.

use serde_json::{Value, json};

use crate::wire::foreign::{Draft, Field, Untranslatable};

pub fn add(draft: &mut Draft, tool: &Field) -> Result<(), Untranslatable> {
    let kind = tool.get("type").text_or("custom")?;
    let defined = definition(kind);
    let (mut description, schema) = match &defined {
        Some((description, schema)) => (description.to_string(), Field::body(schema)?),
        None if kind == "custom" => (tool.get("description").text_or("")?.to_owned(), tool.get("input_schema")),
        None => {
            draft.leave_out_tool(kind);
            return Ok(());
        }
    };
    for example in tool.get("input_examples").items()? {
        description += &format!("\nExample input: {}", example.value);
    }
    draft.tool(tool.get("name").text()?, &description, &schema, tool.value["strict"] == true)
}

fn definition(kind: &str) -> Option<(&'static str, Value)> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let object =
        |properties, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let editing = |commands: &[&str], inserted: &str| {
        let mut properties = json!({
            "command": {"type": "string", "enum": commands},
            "path": text("The file or folder."),
            "view_range": {"type": "array", "items": {"type": "integer"}, "description": "view: the first and last line."},
            "file_text": text("create: the whole text."),
            "old_str": text("str_replace: text that occurs exactly once."),
            "new_str": text("str_replace: the text to put in its place."),
            "insert_line": {"type": "integer", "description": "insert: the line after which to insert; 0 is the top."},
        });
        let also = properties[inserted]["description"].as_str().map(|other| format!(" {other}")).unwrap_or_default();
        properties[inserted] = text(&format!("insert: the text to insert.{also}"));
        properties
    };
    const EDITOR: &str = "View a file or folder, create a file, or edit one.";
    let (family, version) = kind.rsplit_once('_')?;
    Some(match family {
        "bash" => {
            let restart = json!({"type": "boolean", "description": "Start a new shell instead."});
            let properties = json!({"command": text("The command line."), "restart": restart});
            ("Run a command in a bash shell, which keeps its state between calls.", object(properties, &[]))
        }
        "text_editor" if version < "20250429" => {
            let commands = ["view", "create", "str_replace", "insert", "undo_edit"];
            (EDITOR, object(editing(&commands, "new_str"), &["command", "path"]))
        }
        "text_editor" => {
            let commands = ["view", "create", "str_replace", "insert"];
            (EDITOR, object(editing(&commands, "insert_text"), &["command", "path"]))
        }
        "memory" => {
            let mut properties =
                editing(&["view", "create", "str_replace", "insert", "delete", "rename"], "insert_text");
            (properties["old_path"], properties["new_path"]) = (text("rename: from."), text("rename: to."));
            let description = "Keep notes between conversations, in files under /memories. View that folder first.";
            (description, object(properties, &["command"]))
        }
        _ => return None,
    })
}

//! A request in another API, whose messages are parsed one at a time.

use serde_json::Value;

use super::{Field, Untranslatable};
use crate::wire::scan::Cursor;
use crate::wire::{BadRequest, Bounds, json_object, read_json};

pub struct Source<'a> {
    /// The body as an object, with `[]` in place of each list.
    pub fields: Value,
    /// The JSON texts of each list's items.
    lists: Vec<(String, Vec<&'a str>)>,
}

impl<'a> Source<'a> {
    /// `names` are those of the fields that may be lists of messages.
    pub fn read(body: &'a [u8], names: &[&str], bounds: Bounds) -> Result<Self, BadRequest> {
        let (body, mut lists) = (body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body), Vec::new());
        let members = Cursor::new(body, bounds).members(|cursor, name| {
            lists.retain(|(earlier, _)| earlier != name);
            let items = if names.contains(&name) { cursor.items()? } else { None };
            let Some(items) = items else { return cursor.field(name, &[]) };
            lists.push((name.to_owned(), items));
            Ok(0)
        })?;
        let rest = members.iter().map(|member| {
            (member.name.as_str(), if member.values == 0 { b"[]".as_slice() } else { &body[member.span.clone()] })
        });
        let fields = read_json(json_object(rest)).map_err(|error| BadRequest::Json(error.to_string()))?;
        Ok(Self { fields, lists })
    }

    /// `None` if the field is no list.
    pub fn list(&self, name: &str) -> Option<&[&'a str]> {
        self.lists.iter().find(|(known, _)| known == name).map(|(_, items)| &items[..])
    }

    /// Null has no items.
    pub fn for_each_in(
        &self,
        name: &str,
        mut take: impl FnMut(&Field) -> Result<(), Untranslatable>,
    ) -> Result<(), Untranslatable> {
        let list = Field::body(&self.fields)?.get(name);
        list.items()?;
        self.list(name).unwrap_or_default().iter().enumerate().try_for_each(|(index, json)| match read_json(json) {
            Ok(value) => take(&list.item(index, &value)),
            Err(error) => Err(list.item(index, &Value::Null).refuse(error)),
        })
    }
}

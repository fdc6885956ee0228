//! A place in a request, which can name itself in an error.

use std::fmt::Display;

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untranslatable(String);

/// A field that is absent reads as null.
pub struct Field<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    pub fn body(value: &'a Value) -> Result<Self, Untranslatable> {
        let body = value.is_object().then(|| Self { value, path: String::new() });
        body.ok_or_else(|| Untranslatable("the body must be a JSON object".into()))
    }

    pub fn get(&self, name: &str) -> Self {
        let path = if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) };
        Self { value: &self.value[name], path }
    }

    /// `None` for null.
    pub fn given(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    /// An object's fields that are not null, in order.
    pub fn fields(&self) -> Result<Vec<(&'a str, Self)>, Untranslatable> {
        let names = self.value.as_object().ok_or_else(|| self.must_be("an object"))?.keys();
        Ok(names.filter_map(|name| Some((name.as_str(), self.get(name).given()?))).collect())
    }

    /// Null has none.
    pub fn items(&self) -> Result<Vec<Self>, Untranslatable> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(|(index, value)| self.item(index, value)).collect()),
            _ => Err(self.must_be("an array")),
        }
    }

    pub(super) fn item<'v>(&self, index: usize, value: &'v Value) -> Field<'v> {
        Field { value, path: format!("{}[{index}]", self.path) }
    }

    pub fn text(&self) -> Result<&'a str, Untranslatable> {
        self.value.as_str().ok_or_else(|| self.must_be("a string"))
    }

    pub fn text_or(&self, default: &'a str) -> Result<&'a str, Untranslatable> {
        if self.value.is_null() { Ok(default) } else { self.text() }
    }

    /// An object's `type`.
    pub fn kind(&self) -> Result<&'a str, Untranslatable> {
        self.get("type").text()
    }

    pub fn must_be(&self, shape: &str) -> Untranslatable {
        Untranslatable(format!("`{}` must be {shape}", self.path))
    }

    pub fn refuse(&self, reason: impl Display) -> Untranslatable {
        Untranslatable(format!("`{}` cannot be translated for a local engine: {reason}", self.path))
    }

    /// For an object whose `type` has no counterpart.
    pub fn refuse_kind(&self) -> Untranslatable {
        self.refuse(format_args!("Chat Completions has nothing like the type {} here", self.value["type"]))
    }
}

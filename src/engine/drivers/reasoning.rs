//! Earlier reasoning, for the routes that read it only from a field named `reasoning`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::wire::ChatRequest;

/// The request's messages with `reasoning_content` renamed, as a field to set. `None` if none has it.
pub fn renamed(request: &ChatRequest) -> Option<(&'static str, String)> {
    /// Inside a JSON string the closing quote would be escaped, so this matches only a field's name.
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([{,]\s*)"reasoning_content"(\s*:)"#).expect("the pattern is valid"));

    request.messages().iter().find(|message| message.has_reasoning)?;
    match NAME.replace_all(str::from_utf8(request.raw("messages")?).ok()?, r#"$1"reasoning"$2"#) {
        Cow::Owned(messages) => Some(("messages", messages)),
        Cow::Borrowed(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_field_is_renamed_and_not_a_text_that_quotes_it() {
        let messages =
            |name: &str| json!([{"role": "assistant", "content": r#"{"reasoning_content": 1}"#, name: "Hm"}]);
        let renamed = |name| renamed(&ChatRequest::parse(json!({"messages": messages(name)}).to_string()).unwrap());
        assert_eq!(renamed("reasoning_content"), Some(("messages", messages("reasoning").to_string())));
        assert_eq!(renamed("reasoning"), None);
    }
}

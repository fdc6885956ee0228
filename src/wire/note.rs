//! The tag around what keepwarm tells the model, and keeping other text from passing for that.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i-u)<([\s/]*keepwarm[\s/>])").expect("it is valid"));

pub fn tagged(text: &str) -> String {
    format!("<keepwarm>\n{}\n</keepwarm>", escaped(text))
}

pub fn has_tag(text: &str) -> bool {
    TAG.is_match(text)
}

pub fn escaped(text: &str) -> Cow<'_, str> {
    TAG.replace_all(text, "&lt;$1")
}

//! A tool's output, without what an agent puts around every result.

use serde_json::Value;

/// An agent's own lines end within this many.
const MOST_LABELS: usize = 8;
/// A tool says within this many bytes that it has not done what it was asked.
const VERDICT: usize = 200;
const SUCCESSES: [&str; 8] = ["success", "applied", "updated", "edited", "created", "wrote", "saved", "done"];
const MISSING: [&str; 5] = ["not found", "no such file", "not exist", "denied", "n't want"];
const REFUSALS: [&str; 10] = [
    "was not",
    "not applied",
    "no change",
    "error",
    "fail",
    "could not",
    "cannot",
    "rejected",
    "no replacement",
    "abort",
];

pub struct Output {
    /// The position of its message.
    pub at: usize,
    pub text: String,
    /// The agent gives an exit code other than 0.
    has_failed: bool,
}

impl Output {
    pub fn of(at: usize, result: &str) -> Self {
        let object = result.starts_with('{').then(|| serde_json::from_str::<Value>(result).ok()).flatten();
        if let Some((text, object)) = object.as_ref().and_then(|object| Some((object["output"].as_str()?, object))) {
            let has_failed = object["metadata"]["exit_code"].as_i64().is_some_and(|code| code != 0);
            return Self { at, text: text.into(), has_failed };
        }
        let (mut start, mut end) = (0, 0);
        for (index, whole) in result.split_inclusive('\n').take(MOST_LABELS).enumerate() {
            let line = whole.trim_end().to_lowercase();
            end += whole.len();
            let is_label =
                line.ends_with(':') && ["observation", "result", "output"].iter().any(|word| line.contains(word));
            if matches!(line.as_str(), "output:" | "<output>") || (index == 0 && is_label) {
                start = end;
                break;
            }
        }
        let (labels, mut text) = result.split_at(start);
        let code = ["code ", "code: ", "<returncode>"].iter().find_map(|words| labels.split_once(words));
        for tag in ["environment_details", "system-reminder"] {
            let block = text.trim_end().ends_with(&format!("</{tag}>")).then(|| text.rfind(&format!("<{tag}>")));
            text = &text[..block.flatten().unwrap_or(text.len())];
        }
        let text = text.trim_end().strip_suffix("</output>").filter(|_| start > 0).unwrap_or(text);
        Self { at, text: text.into(), has_failed: code.is_some_and(|(_, code)| !code.starts_with('0')) }
    }

    /// Whether it says that a file could not be read, in place of that file's text.
    pub fn refuses_reading(&self) -> bool {
        let first = self.text.trim_start().lines().next().unwrap_or_default().to_lowercase();
        let is_error = first
            .trim_start_matches("<tool_use_")
            .strip_prefix("error")
            .is_some_and(|rest| rest.starts_with([':', ' ', '>']));
        self.text.len() <= 2 * VERDICT
            && (self.has_failed || is_error || MISSING.iter().any(|words| first.contains(words)))
    }

    pub fn refuses_change(&self) -> bool {
        let lines =
            self.text[..self.text.floor_char_boundary(VERDICT)].lines().map(|line| line.trim_start_matches(' '));
        let said = lines.take_while(|line| !line.starts_with(|c: char| c.is_ascii_digit())).take(3);
        // A file's name may have any of these words, and so may its text.
        let is_plain = |word: &&str| !word.trim_end_matches('.').contains(['/', '.']) || word.contains('>');
        let said = Vec::from_iter(said.flat_map(str::split_whitespace).filter(is_plain)).join(" ").to_lowercase();
        // An editor may go on to list the errors that a change has caused.
        let first = |words: &[&str]| words.iter().filter_map(|words| said.find(words)).min().unwrap_or(usize::MAX);
        self.has_failed || first(&REFUSALS).min(first(&MISSING)) < first(&SUCCESSES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agents_wrapping_comes_off_and_its_exit_code_counts() {
        for result in [
            r#"{"output": "It is so.\n", "metadata": {"exit_code": 2}}"#,
            "Wall time: 1 s\nProcess exited with code 2\nOutput:\nIt is so.\n",
            "<returncode>2</returncode>\n<output>\nIt is so.\n</output>",
        ] {
            let output = Output::of(0, result);
            assert!(output.text == "It is so.\n" && output.refuses_change() && output.refuses_reading(), "{result}");
        }
        let output = Output::of(0, "[read] Result:\nERROR_CODE = 5\n<environment_details>x</environment_details>");
        assert!(output.text == "ERROR_CODE = 5\n" && !output.refuses_reading());
    }
}

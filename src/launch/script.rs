//! A setup as the shell commands that would do the same.

use std::borrow::Cow;

use serde_json::Value;

use super::{Setup, Target};

impl Setup {
    pub fn script(&self, program: &str, target: &Target, more: &[String]) -> String {
        let folder = (!self.files.is_empty()).then(|| format!("mkdir -p {}\n", quoted(&target.overlay)));
        let mirror =
            self.mirrors.iter().map(|own| format!("# Link there whatever else is in {}.\n", own.escape_debug()));
        let files = self.files.iter().map(|file| {
            let over =
                file.over.iter().map(|own| format!("# Add what is in {}, if you have it.\n", own.escape_debug()));
            let write = format!("cat > {} <<'END'\n{}END\n", quoted(&target.path(file.name)), file.text(Value::Null));
            over.chain([write]).collect()
        });
        let variables = self.env.iter().chain(&self.defaults);
        let variables = variables.map(|(name, value)| format!("export {name}={}\n", quoted(value)));
        let mut command = program.to_owned();
        for word in self.args.iter().chain(more) {
            command.extend([if word.starts_with('-') { " \\\n  " } else { " " }, &quoted(word)]);
        }
        folder.into_iter().chain(mirror).chain(files).chain(variables).chain([command + "\n"]).collect()
    }
}

fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain =
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:=,".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")).into() }
}

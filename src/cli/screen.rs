//! All that commands print on standard output. Messages come from models and tools, and must not steer a terminal.

use std::io::{self, Write};

use console::{Style, Term};

use super::text::{harmless, is_steering};

/// Text whose only escape sequences are its own colours.
#[derive(Default)]
pub struct Screen(String);

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Id,
    Good,
    Doubtful,
    Bad,
}

impl Screen {
    pub fn put(&mut self, tone: Tone, text: impl AsRef<str>) -> &mut Self {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dim(),
            Tone::Id => Style::new().cyan(),
            Tone::Good => Style::new().green(),
            Tone::Doubtful => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        // Line by line, so that output cut short by `head` leaves no colour on.
        for line in harmless(text.as_ref()).split_inclusive('\n') {
            let words = line.trim_end_matches('\n');
            self.0.extend((!words.is_empty()).then(|| style.apply_to(words).to_string()));
            self.0 += &line[words.len()..];
        }
        self
    }

    /// Takes a [`super::text::table`]. On a terminal its rows are cut at the edge, as wrapping would break the columns.
    pub fn table(&mut self, table: &str) -> &mut Self {
        for (number, line) in table.lines().enumerate() {
            self.put(if number == 0 { Tone::Strong } else { Tone::Plain }, clip(line, width()) + "\n");
        }
        self
    }

    /// Goes on from the current column with a space before each word, and wraps to `indent`.
    pub fn paragraph(&mut self, indent: usize, text: &str) -> &mut Self {
        let (mut column, width) =
            (console::measure_text_width(self.0.rsplit('\n').next().unwrap_or_default()), width());
        for word in text.split_whitespace() {
            let length = console::measure_text_width(word);
            let is_full = column + 1 + length > width;
            column = length + if is_full { indent } else { column + 1 };
            self.put(Tone::Plain, if is_full { format!("\n{:indent$}{word}", "") } else { format!(" {word}") });
        }
        self.put(Tone::Plain, "\n")
    }

    /// Ends with one line break.
    pub fn print(&self) -> io::Result<()> {
        writeln!(io::stdout(), "{}", self.0.trim_end())
    }

    /// For a part of the output, with more to come.
    pub fn flush(&self) -> io::Result<()> {
        io::stdout().write_all(self.0.as_bytes()).and_then(|()| io::stdout().flush())
    }
}

impl From<String> for Screen {
    fn from(text: String) -> Self {
        Self(harmless(&text))
    }
}

/// The terminal's columns; with no terminal, no limit.
pub fn width() -> usize {
    Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

pub fn clip(text: &str, columns: usize) -> String {
    let text = harmless(text);
    if console::measure_text_width(&text) <= columns {
        text
    } else {
        console::truncate_str(&text, columns, "…").into()
    }
}

/// JSON lets a string hold some steering characters bare. Escaping them leaves the value as it is.
pub fn print_json(json: &str) -> io::Result<()> {
    let mut escaped = String::with_capacity(json.len());
    for character in json.trim_end().chars() {
        match character {
            // It can only be white space between values.
            '\r' => {}
            _ if is_steering(character) => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    writeln!(io::stdout(), "{escaped}")
}

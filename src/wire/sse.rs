//! Reads server-sent events from a byte stream, however it is cut into chunks.

/// A stream with an event beyond this size is passed on but no longer read.
const LARGEST_EVENT: usize = 16 << 20;

#[derive(Default)]
pub struct EventReader {
    line: Vec<u8>,
    /// The event's data lines so far, each followed by a line feed.
    data: Vec<u8>,
    after_return: bool,
    gave_up: bool,
}

impl EventReader {
    /// Calls `on_event` with the data of each event that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8], mut on_event: impl FnMut(&[u8])) {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let ends_pair = self.after_return && piece == b"\n";
            self.after_return = piece.ends_with(b"\r");
            self.gave_up |= self.line.len() + self.data.len() + piece.len() > LARGEST_EVENT;
            match piece {
                _ if ends_pair || self.gave_up => {}
                [text @ .., b'\n' | b'\r'] => {
                    self.line.extend_from_slice(text);
                    self.end_line(&mut on_event);
                }
                text => self.line.extend_from_slice(text),
            }
        }
    }

    fn end_line(&mut self, on_event: &mut impl FnMut(&[u8])) {
        if let Some(data) = self.line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
            self.data.push(b'\n');
        } else if self.line.is_empty() && self.data.pop().is_some() {
            on_event(&self.data);
            self.data.clear();
        }
        self.line.clear();
    }
}

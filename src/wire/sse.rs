//! Finds the server-sent events in a byte stream, however it is cut into chunks.

use std::borrow::Cow;

use bytes::Bytes;

/// A stream with an event beyond this size is passed on but no longer read.
const LARGEST_EVENT: usize = 16 << 20;

/// Where events end: after each blank line. It holds no bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum EventEnds {
    #[default]
    LineStart,
    InLine,
    /// After the return that ends a line of text.
    Return,
    /// After the return of a blank line, in a stream that has line feeds. The event takes the one that follows.
    BlankReturn,
}

/// Cuts a stream into whole events. Joined, and followed by [`Self::rest`], they are the stream.
#[derive(Default)]
pub struct EventSplitter {
    ends: EventEnds,
    unfinished: Vec<u8>,
}

/// Reads the data of a stream's events.
#[derive(Default)]
pub struct EventReader(EventSplitter);

impl EventEnds {
    /// The offset just past each event that ends in the stream's next chunk. Take them all before the chunk after.
    pub fn within(&mut self, chunk: &[u8]) -> impl Iterator<Item = usize> {
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                if *self == Self::InLine {
                    at += chunk[at..].iter().position(is_line_end)?;
                }
                let (state, byte) = (std::mem::take(self), chunk.get(at));
                *self = match (state, byte) {
                    (_, None) => state,
                    (Self::BlankReturn, Some(byte)) if *byte != b'\n' => return Some(at),
                    (Self::LineStart | Self::BlankReturn, Some(b'\n')) | (Self::Return, Some(b'\r')) => {
                        at += 1;
                        return Some(at);
                    }
                    (Self::LineStart, Some(b'\r')) => Self::BlankReturn,
                    (_, Some(b'\r')) => Self::Return,
                    (_, Some(b'\n')) => Self::LineStart,
                    _ => Self::InLine,
                };
                at += byte.map(|_| 1)?;
            }
        })
    }
}

impl EventSplitter {
    /// The events that `chunk` completes, each with its blank line. Those that lie wholly in it share its memory.
    pub fn split(&mut self, chunk: &Bytes) -> Vec<Bytes> {
        let mut events = Vec::new();
        self.each(chunk, |event| match event {
            Cow::Borrowed(inside) => events.push(chunk.slice_ref(inside)),
            Cow::Owned(joined) => events.push(joined.into()),
        });
        events
    }

    /// What is left when the stream ends.
    pub fn rest(&mut self) -> Bytes {
        std::mem::take(self).unfinished.into()
    }

    fn each<'a>(&mut self, chunk: &'a [u8], mut on_event: impl FnMut(Cow<'a, [u8]>)) {
        let mut start = 0;
        for end in self.ends.within(chunk) {
            let piece = &chunk[std::mem::replace(&mut start, end)..end];
            if self.unfinished.is_empty() {
                on_event(piece.into());
            } else {
                self.unfinished.extend_from_slice(piece);
                on_event(std::mem::take(&mut self.unfinished).into());
            }
        }
        self.unfinished.extend_from_slice(&chunk[start..]);
    }
}

impl EventReader {
    /// Calls `on_data` with the data of each event that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        if self.0.unfinished.len() <= LARGEST_EVENT {
            self.0.each(chunk, |event| data_of(&event).iter().for_each(|data| on_data(data)));
        }
    }
}

/// An event's data lines, joined by line feeds. `None` if it has none.
pub fn data_of(event: &[u8]) -> Option<Cow<'_, [u8]>> {
    let lines = event.split(is_line_end).filter_map(|line| line.strip_prefix(b"data:"));
    let mut lines = lines.map(|line| line.strip_prefix(b" ").unwrap_or(line));
    let mut data = Cow::Borrowed(lines.next()?);
    lines.for_each(|line| data.to_mut().extend(b"\n".iter().chain(line)));
    Some(data)
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn split(stream: &str, size: usize) -> (Vec<Bytes>, Bytes) {
        let (mut splitter, chunks) = (EventSplitter::default(), stream.as_bytes().chunks(size));
        (chunks.flat_map(|chunk| splitter.split(&Bytes::copy_from_slice(chunk))).collect(), splitter.rest())
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn events_come_out_whole_and_at_once(
            events in prop::collection::vec(prop::collection::vec("[^\r\n]{1,12}", 1..3), 0..6),
            newline in prop::sample::select(&["\n", "\r\n", "\r"][..]),
            torn in prop::sample::select(&["", "data: {", "data: [DONE]\n"][..]),
            size in 1..60_usize,
        ) {
            let events: Vec<_> = events.iter().map(|lines| lines.join(newline) + newline + newline).collect();
            let (found, rest) = split(&(events.concat() + torn), size);
            prop_assert_eq!(found, events);
            prop_assert_eq!(rest, torn);
        }

        #[test]
        fn no_byte_is_lost_and_chunks_make_no_difference(stream in "[a\r\n]{0,24}", size in 1..8_usize) {
            let (events, rest) = split(&stream, size);
            prop_assert_eq!([&events.concat(), &rest[..]].concat(), stream.as_bytes());
            prop_assert_eq!((events, rest), split(&stream, usize::MAX));
        }
    }

    #[test]
    fn an_event_that_lies_in_one_chunk_is_not_copied() {
        let chunk = Bytes::from_static(b"data: 1\n\ndata: 2\r\n\r\ndata");
        let starts: Vec<_> = EventSplitter::default().split(&chunk).iter().map(|event| event.as_ptr()).collect();
        assert_eq!(starts, [chunk.as_ptr(), chunk[9..].as_ptr()]);
    }

    #[test]
    fn reading_stops_at_an_event_that_is_too_large() {
        let (mut reader, mut seen) = (EventReader::default(), Vec::new());
        for chunk in [&b"data: 1\n\ndata: "[..], &vec![b'x'; LARGEST_EVENT], b"\n\ndata: 2\n\n"] {
            reader.feed(chunk, |data| seen.push(data.to_vec()));
        }
        assert_eq!(seen, [b"1"]);
    }
}

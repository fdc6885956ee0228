//! Finds the fields and messages of a body, skipping what a recent body held byte for byte.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{BadRequest, Bounds, ChatRequest, Message};

const MOST_REQUESTS: usize = 64;
const MOST_BYTES: usize = 16 << 20;
/// No API has a tenth as many, and each costs several times its bytes in memory.
const MOST_FIELDS: usize = 1000;

/// The latest request of each line of conversation, newest first.
#[derive(Default)]
pub struct Recents(Mutex<VecDeque<Arc<ChatRequest>>>);

impl Recents {
    pub fn parse(&self, body: Bytes) -> Result<Arc<ChatRequest>, BadRequest> {
        self.admit(body, Bounds::NONE)
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// For a body from a client.
    pub fn admit(&self, body: Bytes, bounds: Bounds) -> Result<Arc<ChatRequest>, BadRequest> {
        let known: Vec<_> = self.0.lock().iter().cloned().collect();
        let request = Arc::new(scan(body, &known, bounds)?);
        let mut recents = self.0.lock();
        recents.retain(|old| !request.starts_with(old));
        recents.push_front(request.clone());
        let mut bytes = 0;
        let fit = recents.iter().take(MOST_REQUESTS).take_while(|old| {
            bytes += old.body.len();
            bytes <= MOST_BYTES
        });
        let keep = fit.count();
        recents.truncate(keep);
        Ok(request)
    }
}

pub(super) fn scan(body: Bytes, known: &[Arc<ChatRequest>], bounds: Bounds) -> Result<ChatRequest, BadRequest> {
    let body = if body.starts_with("\u{feff}".as_bytes()) { body.slice(3..) } else { body };
    let mut cursor = Cursor { body: &body, at: 0, bounds };
    let (mut fields, mut messages) = (Vec::new(), Vec::new());
    if !cursor.eat(b'{') {
        return Err(cursor.syntax());
    }
    let mut more = !cursor.eat(b'}');
    while more {
        let name: String = cursor.value()?;
        if !cursor.eat(b':') {
            return Err(cursor.syntax());
        }
        let start = cursor.skip_space();
        if name == "messages" {
            messages = cursor.messages(known)?;
        } else {
            cursor.field(&name, known)?;
        }
        fields.push((name, start..cursor.at));
        if fields.len() > MOST_FIELDS {
            return Err(BadRequest::TooWide(MOST_FIELDS));
        }
        more = cursor.goes_on(b'}')?;
    }
    if cursor.skip_space() < body.len() {
        return Err(cursor.syntax());
    }
    ChatRequest::new(body, fields, messages)
}

struct Cursor<'a> {
    body: &'a [u8],
    at: usize,
    bounds: Bounds,
}

impl<'a> Cursor<'a> {
    /// Only an array, such as the tools, is long enough to be worth looking for. Its end is also plain from its bytes.
    fn field(&mut self, name: &str, known: &[Arc<ChatRequest>]) -> Result<(), BadRequest> {
        let rest = &self.body[self.at..];
        let mut earlier = known.iter().filter(|_| rest.starts_with(b"[")).filter_map(|old| old.raw(name));
        match earlier.find(|old| rest.starts_with(old)) {
            Some(old) => self.at += old.len(),
            None => _ = self.raw(1)?,
        }
        Ok(())
    }

    fn messages(&mut self, known: &[Arc<ChatRequest>]) -> Result<Vec<Message>, BadRequest> {
        if !self.eat(b'[') {
            self.value::<&RawValue>()?;
            return Err(BadRequest::Field("messages", "an array"));
        }
        let start = self.skip_space();
        let mut seen: &[Message] = &[];
        for old in known {
            if old.messages.len() > seen.len() {
                let run = self.repeated(old);
                seen = if run.len() > seen.len() { run } else { seen };
            }
        }
        let origin = seen.first().map_or(0, |first| first.span.start);
        let moved = |span: &Range<usize>| span.start - origin + start..span.end - origin + start;
        let mut messages: Vec<_> = seen.iter().map(|old| Message { span: moved(&old.span), ..old.clone() }).collect();
        let mut more = match messages.last() {
            Some(last) => {
                self.at = last.span.end;
                self.goes_on(b']')?
            }
            None => !self.eat(b']'),
        };
        while more {
            self.bounds.check_messages(messages.len() + 1)?;
            let offset = self.skip_space();
            let message = Message::read(self.raw(2)?, offset);
            messages.push(message.map_err(|problem| BadRequest::Message(messages.len(), problem))?);
            more = self.goes_on(b']')?;
        }
        self.bounds.check_messages(messages.len()).map(|()| messages)
    }

    /// The leading messages of `old` that stand here again.
    fn repeated<'o>(&self, old: &'o ChatRequest) -> &'o [Message] {
        let mut rest = &self.body[self.at..];
        let mut from = old.messages[0].span.start;
        let run = old.messages.iter().take_while(|message| {
            let after = rest.strip_prefix(&old.body[from..message.span.end]);
            from = message.span.end;
            after.map(|after| rest = after).is_some()
        });
        &old.messages[..run.count()]
    }

    /// A value that lies inside `outer` arrays and objects.
    fn raw(&mut self, outer: usize) -> Result<&'a str, BadRequest> {
        let raw = self.value::<&RawValue>()?.get();
        self.bounds.check_depth(raw.as_bytes(), outer).map(|()| raw)
    }

    fn value<T: Deserialize<'a>>(&mut self) -> Result<T, BadRequest> {
        let mut values = serde_json::Deserializer::from_slice(&self.body[self.at..]).into_iter();
        let value = values.next().and_then(Result::ok).ok_or_else(|| self.syntax())?;
        self.at += values.byte_offset();
        Ok(value)
    }

    /// After an item: true at a comma, false at the closing bracket.
    fn goes_on(&mut self, close: u8) -> Result<bool, BadRequest> {
        let comma = self.eat(b',');
        if comma || self.eat(close) { Ok(comma) } else { Err(self.syntax()) }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.body.get(self.skip_space()) == Some(&byte);
        self.at += usize::from(found);
        found
    }

    fn skip_space(&mut self) -> usize {
        self.at += self.body[self.at..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.at
    }

    /// Parses the whole body again, for a message with the true line and column.
    fn syntax(&self) -> BadRequest {
        match std::str::from_utf8(self.body).map(serde_json::from_str::<IgnoredAny>) {
            Err(error) => BadRequest::Json(error.to_string()),
            Ok(Err(error)) => BadRequest::Json(error.to_string()),
            Ok(Ok(_)) => BadRequest::NotAnObject,
        }
    }
}

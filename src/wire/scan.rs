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
    let (mut cursor, mut messages) = (Cursor::new(&body, bounds), Vec::new());
    let members = cursor.members(|cursor, name| match name {
        "messages" => cursor.messages(known).map(|found| messages = found).map(|()| 0),
        _ => cursor.field(name, known),
    })?;
    let unseen = cursor.unseen;
    ChatRequest::new(body, members, messages, unseen)
}

/// One field of a body.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    pub span: Range<usize>,
    /// None are counted here for a list of messages.
    pub values: usize,
}

pub(super) struct Cursor<'a> {
    body: &'a [u8],
    at: usize,
    bounds: Bounds,
    /// How many it has passed.
    values: usize,
    /// The bytes that it could not skip.
    unseen: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(body: &'a [u8], bounds: Bounds) -> Self {
        Self { body, at: 0, bounds, values: 0, unseen: 0 }
    }

    /// Walks the whole body. `pass` moves over a field's value, and gives [`Member::values`].
    pub fn members(
        &mut self,
        mut pass: impl FnMut(&mut Self, &str) -> Result<usize, BadRequest>,
    ) -> Result<Vec<Member>, BadRequest> {
        if !self.eat(b'{') {
            return Err(self.syntax());
        }
        let (mut members, mut outside, mut more) = (Vec::new(), 0, !self.eat(b'}'));
        while more {
            let name: String = self.value()?;
            if !self.eat(b':') {
                return Err(self.syntax());
            }
            let start = self.skip_space();
            let values = pass(self, &name)?;
            outside += values;
            self.bounds.check_message_values(outside).and(self.tally(values))?;
            members.push(Member { name, span: start..self.at, values });
            if members.len() > MOST_FIELDS {
                return Err(BadRequest::TooWide(MOST_FIELDS));
            }
            more = self.goes_on(b'}')?;
        }
        if self.skip_space() < self.body.len() { Err(self.syntax()) } else { Ok(members) }
    }

    /// Only an array, such as the tools, is long enough to be worth looking for. Its end is also plain from its bytes.
    pub fn field(&mut self, name: &str, known: &[Arc<ChatRequest>]) -> Result<usize, BadRequest> {
        let rest = &self.body[self.at..];
        let mut earlier =
            known.iter().filter(|_| rest.starts_with(b"[")).filter_map(|old| Some((old, old.member(name)?)));
        match earlier.find(|(old, member)| rest.starts_with(&old.body[member.span.clone()])) {
            Some((_, member)) => {
                self.at += member.span.len();
                Ok(member.values)
            }
            None => self.bounds.count(self.raw()?.as_bytes(), 1),
        }
    }

    /// The items of another API's list of messages. `None` if no array starts here.
    pub fn items(&mut self) -> Result<Option<Vec<&'a str>>, BadRequest> {
        if !self.eat(b'[') {
            return Ok(None);
        }
        let (mut items, mut more) = (Vec::new(), !self.eat(b']'));
        while more {
            let item = self.raw()?;
            self.tally(self.bounds.count(item.as_bytes(), 2)?)?;
            items.push(item);
            more = self.goes_on(b']')?;
        }
        Ok(Some(items))
    }

    fn messages(&mut self, known: &[Arc<ChatRequest>]) -> Result<Vec<Message>, BadRequest> {
        if !self.eat(b'[') {
            self.raw()?;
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
        self.bounds.check_messages(seen.len())?;
        seen.iter().try_for_each(|old| self.tally(old.values))?;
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
            let message = Message::read_within(self.raw()?, offset, messages.len(), self.bounds)?;
            self.tally(message.values)?;
            messages.push(message);
            more = self.goes_on(b']')?;
        }
        Ok(messages)
    }

    /// Adds the values of one message or field.
    fn tally(&mut self, values: usize) -> Result<(), BadRequest> {
        self.values += values;
        self.bounds.check_message_values(values)?;
        self.bounds.check_values(self.values)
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

    fn raw(&mut self) -> Result<&'a str, BadRequest> {
        let raw = self.value::<&RawValue>()?.get();
        self.unseen += raw.len();
        Ok(raw)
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

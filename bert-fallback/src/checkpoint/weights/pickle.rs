//! Reads a pickle as plain data. A call is recorded and never made, so no pickle can run code.
//!
//! The pickle crates either drop the references to storages or cannot stop at the end of one pickle
//! among several, and PyTorch's format before 1.6 needs both.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

/// A checkpoint's pickle takes about a hundred bytes for each tensor.
const LONGEST: u64 = 1 << 24;

/// A position in [`Pickle::objects`], so that shared and nested objects cost nothing.
pub(super) type Id = usize;

pub(super) enum Object {
    Integer(i64),
    Text(String),
    /// A tuple or a list, or a dictionary's keys and values in turn.
    Items(Vec<Id>),
    /// `module.name`.
    Global(String),
    /// A call's tuple of arguments, and the keys and values that the result was then given.
    Call(Id, Vec<Id>),
    /// Something stored outside the pickle.
    Reference(Id),
    /// None, a truth value, a float or a huge integer.
    Other,
}

#[derive(Default)]
pub(super) struct Pickle {
    pub(super) objects: Vec<Object>,
    pub(super) root: Id,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Pickle {
    /// Leaves `input` just after the pickle.
    pub(super) fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let (mut pickle, mut input) = (Self::default(), input.take(LONGEST));
        loop {
            match number(&mut input, 1)? as u8 {
                b'.' => return pickle.pop().map(|root| Self { root, ..pickle }),
                code => pickle.step(code, &mut input)?,
            }
        }
    }

    fn step(&mut self, code: u8, input: &mut impl BufRead) -> io::Result<()> {
        let width = |short| if code == short { 1 } else { 4 };
        match code {
            0x80 => _ = number(input, 1)?, // the protocol
            0x95 => _ = number(input, 8)?, // a frame's length
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' => _ = self.memo.insert(number(input, width(b'q'))?, self.top()?),
            0x94 => _ = self.memo.insert(self.memo.len() as u64, self.top()?),
            b'h' | b'j' => {
                let known = self.memo.get(&number(input, width(b'h'))?);
                self.stack.push(*known.ok_or_else(broken)?);
            }
            b'b' => _ = self.pop()?, // an object's attributes
            b'a' | b's' | b'e' | b'u' => {
                let more = match code {
                    b'a' => self.pop_last(1)?,
                    b's' => self.pop_last(2)?,
                    _ => self.pop_marked()?,
                };
                let top = self.top()?;
                match &mut self.objects[top] {
                    Object::Items(items) | Object::Call(_, items) => items.extend(more),
                    _ => return Err(broken()),
                }
            }
            _ => {
                let object = self.object(code, input)?;
                self.stack.push(self.objects.len());
                self.objects.push(object);
            }
        }
        Ok(())
    }

    fn object(&mut self, code: u8, input: &mut impl BufRead) -> io::Result<Object> {
        Ok(match code {
            b'N' | 0x88 | 0x89 => Object::Other,
            b'G' => number(input, 8).map(|_| Object::Other)?,
            b'K' => Object::Integer(number(input, 1)? as i64),
            b'M' => Object::Integer(number(input, 2)? as i64),
            b'J' => Object::Integer((number(input, 4)? as i32).into()),
            0x8a => match number(input, 1)? {
                length @ ..=7 => Object::Integer(number(input, length as usize)? as i64),
                length => text(input, length).map(|_| Object::Other)?,
            },
            b'X' | b'T' => Object::Text(number(input, 4).and_then(|length| text(input, length))?),
            0x8c | b'U' => Object::Text(number(input, 1).and_then(|length| text(input, length))?),
            b'}' | b']' | b')' => Object::Items(Vec::new()),
            b't' => Object::Items(self.pop_marked()?),
            0x85..=0x87 => Object::Items(self.pop_last(usize::from(code) - 0x84)?),
            b'c' => Object::Global(format!("{}.{}", line(input)?, line(input)?)),
            0x93 => match [self.pop()?, self.pop()?].map(|id| &self.objects[id]) {
                [Object::Text(name), Object::Text(module)] if name.len() + module.len() < 256 => {
                    Object::Global(format!("{module}.{name}"))
                }
                _ => return Err(broken()),
            },
            b'R' | 0x81 => {
                let [arguments, _function] = [self.pop()?, self.pop()?];
                Object::Call(arguments, Vec::new())
            }
            b'Q' => Object::Reference(self.pop()?),
            _ => return Err(io::Error::other(format!("its pickle has the opcode {code:#04x}"))),
        })
    }

    fn top(&self) -> io::Result<Id> {
        self.stack.last().copied().ok_or_else(broken)
    }

    fn pop(&mut self) -> io::Result<Id> {
        self.stack.pop().ok_or_else(broken)
    }

    fn pop_last(&mut self, count: usize) -> io::Result<Vec<Id>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(broken)?))
    }

    fn pop_marked(&mut self) -> io::Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_last(count.ok_or_else(broken)?)
    }
}

fn broken() -> io::Error {
    io::Error::other("its pickle is malformed")
}

/// Little-endian, in up to eight bytes.
pub(super) fn number(input: &mut impl Read, length: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[..length])?;
    Ok(u64::from_le_bytes(bytes))
}

fn text(input: &mut impl Read, length: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.take(256).read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}

//! From bytes to text, a block at a time.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::{Problem, Result, quote};
use crate::source::{Source, unreadable};

/// The layout of a file is judged by its first block.
pub(crate) const BLOCK_BYTES: usize = 1 << 20;
const MAX_ROW_BYTES: usize = 256 << 20;
const PIPE_BYTES: usize = 64 << 10;
/// How long a pipe gets to fill its first block, and each later one.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_millis(10);

enum Feed {
    /// Blocks are full, so they are the same in every run.
    Whole(Box<dyn Read + Send>),
    /// A block ends where the pipe pauses.
    Live(Receiver<io::Result<Vec<u8>>>),
}

/// The part of a file that has been read and not yet parsed.
pub(crate) struct Text {
    pub(crate) buffer: String,
    /// Where the buffer starts, counted from 1.
    pub(crate) line: usize,
    pub(crate) has_ended: bool,
    pub(crate) is_paused: bool,
    pub(crate) has_byte_order_mark: bool,
    feed: Feed,
    decoder: Decoder,
    is_started: bool,
    /// A lone CR ends lines only where nothing else does. `None` until a line has ended.
    ends_lines_with_cr: Option<bool>,
}

impl Text {
    pub(crate) fn new(source: Source, encoding: Option<&str>, is_eager: bool) -> Result<Self> {
        let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
        let has_byte_order_mark = marks.iter().any(|mark| source.starts_with(mark));
        let feed = match is_eager && source.is_pipe {
            true => Feed::Live(read_ahead(source.into_reader())),
            false => Feed::Whole(source.into_reader()),
        };
        Ok(Self {
            buffer: String::new(),
            line: 1,
            has_ended: false,
            is_paused: false,
            has_byte_order_mark,
            feed,
            decoder: encoding.map_or(Ok(UTF_8), named)?.new_decoder(),
            is_started: false,
            ends_lines_with_cr: None,
        })
    }

    pub(crate) fn whole(source: Source, encoding: Option<&str>) -> Result<String> {
        let mut text = Self::new(source, encoding, false)?;
        while !text.has_ended {
            text.decode_more()?;
        }
        Ok(text.buffer)
    }

    /// The buffer, without a last line that may go on.
    pub(crate) fn lines(&self) -> &str {
        match self.has_ended {
            true => &self.buffer,
            false => &self.buffer[..self.buffer.rfind('\n').map_or(0, |end| end + 1)],
        }
    }

    pub(crate) fn consume(&mut self, bytes: usize) {
        self.line += line_ends(&self.buffer[..bytes]);
        self.buffer.drain(..bytes);
    }

    pub(crate) fn read_more(&mut self) -> Result<()> {
        if self.buffer.len() > MAX_ROW_BYTES {
            let message = format!(
                "this row has over {} MiB; if it is many rows, look for a quote or bracket that is \
                 never closed, or choose another --format",
                MAX_ROW_BYTES >> 20
            );
            return Err(Problem::on_line(self.line, message));
        }
        self.decode_more()
    }

    fn decode_more(&mut self) -> Result<()> {
        let (bytes, old) = (self.next_block().map_err(unreadable)?, self.buffer.len());
        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.buffer.reserve(room.expect("a block is far from the end of memory"));
        let (outcome, _) = self.decoder.decode_to_string_without_replacement(
            &bytes,
            &mut self.buffer,
            self.has_ended,
        );
        if !self.is_started && is_wide(&self.buffer) {
            return Err(self.misread(1));
        }
        if outcome != DecoderResult::InputEmpty {
            return Err(self.misread(self.line + line_ends(&self.buffer)));
        }
        self.is_started = true;
        let mut from = old;
        if self.ends_lines_with_cr.is_none() && self.buffer.contains('\n') {
            self.ends_lines_with_cr = Some(false);
        } else if self.ends_lines_with_cr.is_none() && !self.is_paused && self.buffer.contains('\r')
        {
            (self.ends_lines_with_cr, from) = (Some(true), 0);
        }
        if self.ends_lines_with_cr == Some(true) {
            let new = self.buffer[from..].replace('\r', "\n");
            self.buffer.replace_range(from.., &new);
        }
        Ok(())
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        // Doubling keeps a row of many blocks from being parsed again for each.
        let (wanted, mut block) = (BLOCK_BYTES.max(self.buffer.len()), Vec::new());
        let pipe = match &mut self.feed {
            Feed::Whole(reader) => {
                block.reserve(wanted);
                self.has_ended = reader.take(wanted as u64).read_to_end(&mut block)? < wanted;
                return Ok(block);
            }
            Feed::Live(pipe) => pipe,
        };
        let patience = if self.is_started { PATIENCE } else { FIRST_PATIENCE };
        let patience = patience * (wanted / BLOCK_BYTES) as u32;
        let mut next = pipe.recv().map_err(RecvTimeoutError::from);
        let deadline = Instant::now() + patience;
        while let Ok(bytes) = next {
            block.extend(bytes?);
            if block.len() >= wanted {
                self.is_paused = false;
                return Ok(block);
            }
            next = pipe.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        self.is_paused = matches!(next, Err(RecvTimeoutError::Timeout));
        self.has_ended = !self.is_paused;
        Ok(block)
    }

    fn misread(&self, line: usize) -> Problem {
        let message = format!(
            "this is not {} text; name its encoding, such as --encoding latin1 or --encoding utf-16le",
            self.decoder.encoding().name()
        );
        Problem::on_line(line, message)
    }
}

pub(crate) fn line_ends(text: &str) -> usize {
    text.bytes().filter(|&byte| byte == b'\n').count()
}

fn read_ahead(mut reader: Box<dyn Read + Send>) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(BLOCK_BYTES / PIPE_BYTES);
    std::thread::spawn(move || {
        let mut room = vec![0; PIPE_BYTES];
        loop {
            let piece = reader.read(&mut room).map(|count| room[..count].to_vec());
            let is_last = piece.as_ref().map_or(true, Vec::is_empty);
            if sender.send(piece).is_err() || is_last {
                break;
            }
        }
    });
    pieces
}

/// UTF-16 without its mark can be valid UTF-8, with a NUL beside every ASCII character.
fn is_wide(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(4096)];
    let (nuls, ends) = (start.matches('\0').count(), line_ends(start));
    let wide_ends = start.matches("\n\0").count().max(start.matches("\0\n").count());
    nuls > 1 && (3 * nuls > start.len() || (ends > 0 && wide_ends == ends))
}

fn named(name: &str) -> Result<&'static Encoding> {
    // The second spelling admits Python's `latin-1` and `utf_8`.
    [name.to_owned(), name.replace(['-', '_'], "")]
        .iter()
        .find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()))
        .ok_or_else(|| {
            Problem::new(format!(
                "--encoding {} is unknown; try utf-8, utf-16le, latin1, windows-1251 or shift_jis",
                quote(name)
            ))
        })
}

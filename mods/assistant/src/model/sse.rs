//! The `data` of server-sent events.

use std::io::{self, BufRead, BufReader, Read};

const EVENT_BYTES: usize = 8 << 20;

pub struct Events<R> {
    reader: BufReader<R>,
    /// An LF that comes next belongs to the line before.
    is_after_cr: bool,
}

impl<R: Read> Events<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(32 << 10, reader), is_after_cr: false }
    }

    /// Whether the next event can be had without waiting.
    pub fn has_more_at_hand(&self) -> bool {
        let at_hand = self.reader.buffer();
        at_hand.windows(2).any(|pair| pair == b"\n\n") && at_hand.starts_with(b"data")
    }

    /// An event that the end of the stream cuts short is dropped.
    pub fn next(&mut self) -> io::Result<Option<String>> {
        let mut data = Vec::new();
        while let Some(line) = self.line(EVENT_BYTES.saturating_sub(data.len()))? {
            if line.is_empty() && data.pop().is_some() {
                return Ok(Some(String::from_utf8_lossy(&data).into()));
            }
            if let Some(value) = line.strip_prefix(b"data:") {
                data.extend(value.strip_prefix(b" ").unwrap_or(value).iter().chain(b"\n"));
            }
        }
        Ok(None)
    }

    /// LF, CR and CRLF each end a line.
    fn line(&mut self, most: usize) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while let Some(&byte) = self.reader.fill_buf()?.first() {
            self.reader.consume(1);
            match (byte, std::mem::replace(&mut self.is_after_cr, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) => return Ok(Some(line)),
                _ if line.len() >= most => return Err(io::Error::other("an event is too long")),
                _ => line.push(byte),
            }
        }
        Ok(None)
    }
}

//! The `data` of server-sent events.

use std::io::{self, BufRead, BufReader};
use std::mem::{replace, take};
use std::time::Instant;

use modhost_sdk::jobs::http::Response;

const EVENT_BYTES: usize = 8 << 20;

pub struct Events {
    reader: BufReader<Response>,
    /// Of an event that has not all come.
    data: Vec<u8>,
    line: Vec<u8>,
    /// An LF that comes next belongs to the line before.
    is_after_cr: bool,
}

pub enum Next {
    Data(String),
    NotYet,
    /// An event that it cuts short is dropped.
    End,
}

impl Events {
    pub fn new(response: Response) -> Self {
        let reader = BufReader::with_capacity(32 << 10, response);
        Self { reader, data: Vec::new(), line: Vec::new(), is_after_cr: false }
    }

    /// With no deadline it waits for as long as the request allows.
    pub fn next(&mut self, deadline: Option<Instant>) -> io::Result<Next> {
        loop {
            if self.reader.buffer().is_empty()
                && deadline.is_some_and(|deadline| !self.reader.get_ref().wait_for_more(deadline - Instant::now()))
            {
                return Ok(Next::NotYet);
            }
            let Some(&byte) = self.reader.fill_buf()?.first() else { return Ok(Next::End) };
            self.reader.consume(1);
            // LF, CR and CRLF each end a line.
            match (byte, replace(&mut self.is_after_cr, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) if self.line.is_empty() && self.data.pop().is_some() => {
                    return Ok(Next::Data(String::from_utf8_lossy(&take(&mut self.data)).into()));
                }
                (b'\n' | b'\r', _) => {
                    if let Some(value) = take(&mut self.line).strip_prefix(b"data:") {
                        self.data.extend(value.strip_prefix(b" ").unwrap_or(value).iter().chain(b"\n"));
                    }
                }
                _ if self.data.len() + self.line.len() >= EVENT_BYTES => {
                    return Err(io::Error::other("an event is too long"));
                }
                _ => self.line.push(byte),
            }
        }
    }
}

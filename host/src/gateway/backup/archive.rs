//! A backup's file: a line that names the format, then frames in one zstd stream with a checksum.
//! A frame is its length in four bytes, little-endian, and its postcard encoding.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::gateway::commit::keys::FORMAT_VERSION;
use crate::gateway::ports::{Files, Ports, Write};

const MAGIC: &str = "modhost backup, format ";

pub type Writes = Vec<(Vec<u8>, Option<Vec<u8>>)>;

#[derive(Serialize, Deserialize)]
pub enum Frame {
    Writes(Writes),
    /// More of a file. The first with a name starts it.
    File {
        folder: Folder,
        name: String,
        bytes: Vec<u8>,
    },
    End,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Folder {
    Blobs,
    Code,
}

impl Folder {
    pub fn of(self, ports: &Ports) -> &dyn Files {
        match self {
            Self::Blobs => &*ports.blobs,
            Self::Code => &*ports.code,
        }
    }
}

impl Frame {
    pub fn of_writes(writes: &[Write]) -> Self {
        Self::Writes(writes.iter().map(|(key, value)| (key.as_bytes().to_vec(), value.map(<[u8]>::to_vec))).collect())
    }

    pub fn write(&self, out: &mut impl io::Write) -> io::Result<()> {
        let mut bytes = postcard::serialize_with_flavor(self, vec![0; 4]).map_err(io::Error::other)?;
        let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        out.write_all(&bytes)
    }

    /// None at the end of the input.
    pub fn read(input: &mut impl BufRead) -> Result<Option<Self>> {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        input.read_exact(&mut length)?;
        input.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes)?;
        Ok(Some(postcard::from_bytes(&bytes)?))
    }
}

pub fn start<W: io::Write>(mut out: W) -> io::Result<zstd::Encoder<'static, W>> {
    writeln!(out, "{MAGIC}{FORMAT_VERSION}")?;
    let mut encoder = zstd::Encoder::new(out, 1)?;
    encoder.include_checksum(true)?;
    Ok(encoder)
}

pub fn read(backup: impl Read, mut visit: impl FnMut(Frame) -> Result<()>) -> Result<()> {
    let (mut backup, mut line) = (BufReader::new(backup), Vec::new());
    (&mut backup).take(64).read_until(b'\n', &mut line)?;
    let version = str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(MAGIC)?.trim_end().parse::<u32>().ok());
    match version {
        None => bail!("it is not a modhost backup"),
        Some(version) => ensure!(version <= FORMAT_VERSION, "it has format version {version}; use a newer modhost"),
    }
    let (mut frames, mut has_ended) = (BufReader::new(zstd::Decoder::with_buffer(backup)?), false);
    while let Some(frame) = Frame::read(&mut frames).context("it is damaged or cut short")? {
        has_ended = matches!(frame, Frame::End);
        visit(frame)?;
    }
    ensure!(has_ended, "it is cut short");
    Ok(())
}

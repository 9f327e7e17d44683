//! Decodes the updates that agents send.
//!
//! `yrs` trusts an update's counts, clocks and nesting, so a few bytes could make it reserve all memory
//! or overflow the stack. The update's outline is walked first, which allocates nothing.

use common::check_size;
use modhost_sdk::{Error, Result};
use yrs::Update;
use yrs::updates::decoder::Decode;

use super::MAX_STATE_BYTES;

const MAX_DEPTH: u32 = 32;
/// `yrs` subtracts clocks as 32-bit signed numbers.
const MAX_CLOCK: u64 = i32::MAX as u64;
const MAX_CLIENT: u64 = (1 << 53) - 1;

const HAS_LEFT: u8 = 0x80;
const HAS_RIGHT: u8 = 0x40;
const HAS_KEY: u8 = 0x20;
const KIND: u8 = 0x1f;

pub fn decode(encoded: &[u8]) -> Result<Update> {
    check_size("update", encoded.len(), MAX_STATE_BYTES)?;
    let update = Outline(encoded).update().and_then(|()| Update::decode_v1(encoded).ok());
    update.ok_or_else(|| Error::invalid("update: is not a Yjs v1 update, or holds a subdocument"))
}

/// The bytes not yet walked. Each method gives `None` for what is malformed.
struct Outline<'a>(&'a [u8]);

impl<'a> Outline<'a> {
    fn update(mut self) -> Option<()> {
        self.each(Self::blocks_of_client)?;
        self.each(Self::deletions_of_client)?;
        self.0.is_empty().then_some(())
    }

    fn blocks_of_client(&mut self) -> Option<()> {
        let blocks = self.number()?;
        let first = self.id()?;
        (0..blocks).try_fold(first, |clock, _| advance(clock, self.block()?)).map(drop)
    }

    fn deletions_of_client(&mut self) -> Option<()> {
        self.client()?;
        self.each(|outline| advance(outline.number()?, outline.number()?).map(drop))
    }

    /// Gives how far the block moves its client's clock, at most.
    fn block(&mut self) -> Option<u64> {
        const COLLECTED: u8 = 0;
        const SKIPPED: u8 = 10;
        let info = self.byte()?;
        if matches!(info, COLLECTED | SKIPPED) {
            return self.number();
        }
        let neighbours = (info & (HAS_LEFT | HAS_RIGHT)).count_ones();
        for _ in 0..neighbours {
            self.id()?;
        }
        if neighbours == 0 {
            self.parent()?;
            if info & HAS_KEY != 0 {
                self.string()?;
            }
        }
        self.content(info & KIND)
    }

    fn parent(&mut self) -> Option<()> {
        const BY_ID: u8 = 0;
        const BY_NAME: u8 = 1;
        match self.byte()? {
            BY_ID => self.id().map(drop),
            BY_NAME => self.string().map(drop),
            _ => None,
        }
    }

    fn content(&mut self, kind: u8) -> Option<u64> {
        const DELETED: u8 = 1;
        const BINARY: u8 = 3;
        const STRING: u8 = 4;
        const EMBED: u8 = 5;
        const FORMAT: u8 = 6;
        const SHARED_TYPE: u8 = 7;
        const VALUES: u8 = 8;
        match kind {
            DELETED => self.number(),
            STRING => self.string().map(|text| text.len() as u64),
            BINARY | EMBED => self.string().map(|_| 1),
            FORMAT => self.string().and_then(|_| self.string()).map(|_| 1),
            SHARED_TYPE => self.shared_type().map(|()| 1),
            VALUES => (0..self.number()?).try_fold(0, |count, _| self.value(MAX_DEPTH).map(|()| count + 1)),
            _ => None,
        }
    }

    fn shared_type(&mut self) -> Option<()> {
        const XML_ELEMENT: u8 = 3;
        if self.byte()? == XML_ELEMENT {
            self.string()?;
        }
        Some(())
    }

    fn value(&mut self, depth: u32) -> Option<()> {
        const BYTES: u8 = 116;
        const ARRAY: u8 = 117;
        const OBJECT: u8 = 118;
        const STRING: u8 = 119;
        const TRUE: u8 = 120;
        const FALSE: u8 = 121;
        const BIG_INTEGER: u8 = 122;
        const DOUBLE: u8 = 123;
        const FLOAT: u8 = 124;
        const INTEGER: u8 = 125;
        const NULL: u8 = 126;
        const UNDEFINED: u8 = 127;
        let depth = depth.checked_sub(1)?;
        match self.byte()? {
            TRUE | FALSE | NULL | UNDEFINED => Some(()),
            INTEGER => self.number().map(drop),
            FLOAT => self.take(4).map(drop),
            BIG_INTEGER | DOUBLE => self.take(8).map(drop),
            BYTES | STRING => self.string().map(drop),
            ARRAY => self.each(|outline| outline.value(depth)),
            OBJECT => self.each(|outline| outline.string().and_then(|_| outline.value(depth))),
            _ => None,
        }
    }

    /// A count, then that many items. Each takes a byte or more, so a false count soon runs out.
    fn each(&mut self, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        (0..self.number()?).try_for_each(|_| item(self))
    }

    /// Gives the clock.
    fn id(&mut self) -> Option<u64> {
        self.client()?;
        advance(0, self.number()?)
    }

    fn client(&mut self) -> Option<u64> {
        self.number().filter(|client| *client <= MAX_CLIENT)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length.try_into().ok()?)
    }

    /// Seven bits to a byte, lowest first.
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}

fn advance(clock: u64, length: u64) -> Option<u64> {
    clock.checked_add(length).filter(|clock| *clock <= MAX_CLOCK)
}

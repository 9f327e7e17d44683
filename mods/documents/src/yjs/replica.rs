//! One Yjs document in memory. Each change to it is also written to its journal.

use modhost_sdk::{Error, Result};
use yrs::updates::decoder::Decode;
use yrs::{ClientID, Doc, GetString, OffsetKind, Options, ReadTxn, StateVector, Text, TextRef, Transact, Update};

use super::journal::Journal;
use super::waiting::Waiting;
use crate::splice::Splice;
use crate::texts::MAX_TEXT_BYTES;

/// The name under which OpenAgents Studio's editor shares its text.
const TEXT_NAME: &str = "monaco";

const EMPTY_MEMORY_BYTES: usize = 4 << 10;
/// A run of text takes about 200 bytes of memory, and as few as 6 to encode.
const MEMORY_PER_ENCODED_BYTE: usize = 32;

pub struct Replica {
    id: String,
    doc: Doc,
    text: TextRef,
    waiting: Waiting,
    journal: Journal,
}

impl Replica {
    pub fn create(id: &str, content: &str) -> Result {
        let client = modhost_sdk::random() as u32;
        let (doc, text) = empty(id, client);
        text.insert(&mut doc.transact_mut(), 0, content);
        Journal::create(id, client, &state(&doc))
    }

    pub fn load(id: &str) -> Result<Self> {
        let journal = Journal::open(id)?;
        let (doc, text) = empty(id, journal.client);
        let (mut transaction, mut waiting) = (doc.transact_mut(), Waiting::default());
        for encoded in Journal::updates(id) {
            let encoded = encoded?;
            let update = Update::decode_v1(&encoded).map_err(damaged)?;
            waiting.offer(&mut transaction, update, &encoded).map_err(damaged)?;
        }
        drop(transaction);
        Ok(Self { id: id.into(), doc, text, waiting, journal })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn text(&self) -> String {
        self.text.get_string(&self.doc.transact())
    }

    /// Everything as one update, with what still waits for an earlier one.
    pub fn state(&self) -> Result<Vec<u8>> {
        yrs::merge_updates_v1(snapshot(&self.doc, &self.waiting)).map_err(damaged)
    }

    /// An estimate from above.
    pub fn memory_bytes(&self) -> usize {
        let structure = self.journal.bytes().saturating_sub(self.length());
        EMPTY_MEMORY_BYTES + self.length() + structure * MEMORY_PER_ENCODED_BYTE
    }

    pub fn merge(&mut self, update: Update, encoded: &[u8]) -> Result {
        self.waiting.offer(&mut self.doc.transact_mut(), update, encoded)?;
        if self.length() > MAX_TEXT_BYTES {
            return Err(Error::too_large(format!("the text would be over {MAX_TEXT_BYTES} characters")));
        }
        self.record(encoded)
    }

    /// Changes the text, which is `old`, and gives the update that does the same elsewhere.
    pub fn splice(&mut self, old: &str, splice: &Splice) -> Result<Vec<u8>> {
        if units(old) as usize != self.length() {
            return Err(Error::conflict("the text holds embedded objects, so only a Yjs update can change it"));
        }
        let start = units(&old[..splice.removed.start]);
        let mut transaction = self.doc.transact_mut();
        if !splice.removed.is_empty() {
            self.text.remove_range(&mut transaction, start, units(&old[splice.removed.clone()]));
        }
        self.text.insert(&mut transaction, start, splice.inserted);
        let update = transaction.encode_update_v1();
        drop(transaction);
        self.record(&update)?;
        Ok(update)
    }

    fn length(&self) -> usize {
        self.text.len(&self.doc.transact()) as usize
    }

    fn record(&mut self, update: &[u8]) -> Result {
        self.journal.append(&self.id, update, || snapshot(&self.doc, &self.waiting))
    }
}

fn empty(id: &str, client: u32) -> (Doc, TextRef) {
    let options = Options::with_guid_and_client_id(id.into(), ClientID::new(client.into()));
    let doc = Doc::with_options(Options { offset_kind: OffsetKind::Utf16, ..options });
    let text = doc.get_or_insert_text(TEXT_NAME);
    (doc, text)
}

fn state(doc: &Doc) -> Vec<u8> {
    doc.transact().encode_state_as_update_v1(&StateVector::default())
}

fn snapshot(doc: &Doc, waiting: &Waiting) -> Vec<Vec<u8>> {
    std::iter::once(state(doc)).chain(waiting.encoded()).collect()
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("the stored Yjs document is damaged: {cause}"))
}

/// Yjs counts UTF-16 code units, as JavaScript does.
fn units(text: &str) -> u32 {
    text.encode_utf16().count() as u32
}

//! Where in a document a query occurs.

/// Repeats are counted this far, so that a hit packs into six bits.
const MAX_REPEATS: usize = 7;

/// Where a query occurs in a title, from worst to best.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Not at all.
    #[default]
    Nowhere,
    /// After its start.
    Inside,
    /// At its start.
    Start,
    /// It is the title.
    Whole,
}

impl Place {
    pub(super) fn of(part: &str, text: &str) -> Self {
        match text.strip_prefix(part) {
            Some("") => Self::Whole,
            Some(_) => Self::Start,
            None if text.contains(part) => Self::Inside,
            None => Self::Nowhere,
        }
    }
}

/// How a document matches: enough to rank it without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Hit {
    /// The query's place in the title.
    pub title: Place,
    /// Its occurrences in the body that do not overlap, counted up to 7.
    pub in_body: u8,
    /// Whether a tag holds it.
    pub in_tag: bool,
}

impl Hit {
    pub(super) fn new(title: Place, in_body: usize, in_tag: bool) -> Self {
        Self { title, in_body: in_body.min(MAX_REPEATS) as u8, in_tag }
    }

    pub(super) fn is_miss(self) -> bool {
        self == Self::default()
    }

    /// Adds occurrences from elsewhere in the same document.
    pub(super) fn add(&mut self, other: Self) {
        let in_body = usize::from(self.in_body + other.in_body);
        *self = Self::new(self.title.max(other.title), in_body, self.in_tag || other.in_tag);
    }

    /// Turns a word's hit into that of a query which is at `place` in the word, `repeats` times in all.
    pub(super) fn narrowed(self, place: Place, repeats: usize) -> Self {
        Self::new(self.title.min(place), usize::from(self.in_body) * repeats, self.in_tag)
    }

    pub(super) fn pack(self) -> u8 {
        self.title as u8 | u8::from(self.in_tag) << 2 | self.in_body << 3
    }

    pub(super) fn unpack(bits: u8) -> Self {
        let title = [Place::Nowhere, Place::Inside, Place::Start, Place::Whole][usize::from(bits & 3)];
        Self { title, in_tag: bits & 4 != 0, in_body: bits >> 3 }
    }
}

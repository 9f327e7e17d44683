//! Keys as text that an operator can read and that sorts as the values do.
//!
//! Each part follows a space. In text, characters up to `!` are escaped, so that the space sorts below
//! all else. A number follows a letter that gives its length: `a7`, `b42`, `c100`.

pub(crate) const SEPARATOR: char = ' ';
/// The character after [`SEPARATOR`], so it also ends the range of keys under a prefix.
pub(crate) const ESCAPE: char = '!';
const ESCAPE_OFFSET: u8 = b'@';

/// A table's key: `String`, `u64`, or a tuple of two or three of them.
pub trait Key: Sized {
    #[doc(hidden)]
    fn decode<'a>(parts: &mut impl Iterator<Item = &'a str>) -> Option<Self>;
}

/// A value that can stand for the key `K`, as `(&str, u64)` does for `(String, u64)`.
pub trait AsKey<K> {
    #[doc(hidden)]
    fn encode(&self, key: &mut String);
}

/// The leading parts of the tuple key `K`, as a shorter tuple.
pub trait Prefix<K> {
    #[doc(hidden)]
    fn encode_prefix(&self, key: &mut String);
}

impl<K, T: AsKey<K> + ?Sized> AsKey<K> for &T {
    fn encode(&self, key: &mut String) {
        (**self).encode(key);
    }
}

impl AsKey<String> for str {
    fn encode(&self, key: &mut String) {
        key.push(SEPARATOR);
        let mut rest = self;
        // With no early exit, this first look is done by vector instructions.
        let is_plain = self.bytes().fold(true, |is_plain, byte| is_plain & (byte > ESCAPE as u8));
        while !is_plain && let Some(at) = rest.bytes().position(|byte| byte <= ESCAPE as u8) {
            key.push_str(&rest[..at]);
            key.extend([ESCAPE, char::from(rest.as_bytes()[at] + ESCAPE_OFFSET)]);
            rest = &rest[at + 1..];
        }
        key.push_str(rest);
    }
}

impl AsKey<String> for String {
    fn encode(&self, key: &mut String) {
        self.as_str().encode(key);
    }
}

impl Key for String {
    fn decode<'a>(parts: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut pieces = parts.next()?.split(ESCAPE);
        let mut text = pieces.next()?.to_owned();
        for piece in pieces {
            text.push(char::from(piece.bytes().next()?.checked_sub(ESCAPE_OFFSET)?));
            text.push_str(piece.get(1..)?);
        }
        Some(text)
    }
}

impl AsKey<u64> for u64 {
    fn encode(&self, key: &mut String) {
        let mut buffer = core::fmt::NumBuffer::new();
        let digits = self.format_into(&mut buffer);
        key.extend([SEPARATOR, char::from(b'a' - 1 + digits.len() as u8)]);
        key.push_str(digits);
    }
}

impl Key for u64 {
    fn decode<'a>(parts: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        parts.next()?.get(1..)?.parse().ok()
    }
}

macro_rules! tuple_key {
    ($($part:ident $like:ident $index:tt),+) => {
        impl<$($part: Key),+> Key for ($($part,)+) {
            fn decode<'a>(parts: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
                Some(($($part::decode(parts)?,)+))
            }
        }

        impl<$($part, $like: AsKey<$part>),+> AsKey<($($part,)+)> for ($($like,)+) {
            fn encode(&self, key: &mut String) {
                $(self.$index.encode(key);)+
            }
        }
    };
}

macro_rules! tuple_prefix {
    ($($part:ident $like:ident $index:tt),+; $($rest:ident),+) => {
        impl<$($part, $like: AsKey<$part>,)+ $($rest),+> Prefix<($($part,)+ $($rest),+)> for ($($like,)+) {
            fn encode_prefix(&self, key: &mut String) {
                $(self.$index.encode(key);)+
            }
        }
    };
}

tuple_key!(A X 0, B Y 1);
tuple_key!(A X 0, B Y 1, C Z 2);
tuple_prefix!(A X 0; B);
tuple_prefix!(A X 0; B, C);
tuple_prefix!(A X 0, B Y 1; C);

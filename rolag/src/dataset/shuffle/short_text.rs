//! A `String` key as a table holds it. A short one lies in its slot, so it is found with one wait
//! for memory, and is hashed and compared as two numbers.

use std::hash::{Hash, Hasher};

use serde::{Serialize, Serializer};

/// A text has only one form, so equal texts are equal here.
#[derive(Debug, Eq, PartialEq)]
pub(super) enum ShortText {
    /// Up to 15 bytes, then zeros, and the length in the last byte. Both are little-endian.
    Inline(u64, u64),
    Long(String),
}

impl From<String> for ShortText {
    /// Reads that overlap are quicker than a copy whose length varies.
    #[inline]
    fn from(text: String) -> Self {
        let (bytes, len) = (text.as_bytes(), text.len());
        let one = |at: usize| u64::from(bytes[at]) << (8 * at);
        let four = |at| u64::from(u32::from_le_bytes(chunk(bytes, at))) << (8 * at);
        let eight = |at| u64::from_le_bytes(chunk(bytes, at));
        let (low, high) = match len {
            0 => (0, 0),
            1..=3 => (one(0) | one(len / 2) | one(len - 1), 0),
            4..=8 => (four(0) | four(len - 4), 0),
            9..=15 => (eight(0), eight(len - 8) >> (8 * (16 - len))),
            _ => return Self::Long(text),
        };
        Self::Inline(low, high | (len as u64) << 56)
    }
}

#[inline]
fn chunk<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the text is that long")
}

#[inline]
fn joined(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

impl From<ShortText> for String {
    fn from(text: ShortText) -> Self {
        match text {
            ShortText::Inline(low, high) => {
                let bytes = joined(low, high).to_le_bytes();
                str::from_utf8(&bytes[..bytes[15].into()]).expect("they were a string's").to_owned()
            }
            ShortText::Long(text) => text,
        }
    }
}

impl Hash for ShortText {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Inline(low, high) => hasher.write_u128(joined(*low, *high)),
            Self::Long(text) => text.hash(hasher),
        }
    }
}

/// It is never written. This shows a table the heap behind it, and nothing else.
impl Serialize for ShortText {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Inline(..) => serializer.serialize_unit(),
            Self::Long(text) => serializer.serialize_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::shuffle::footprint::heap_size;

    #[test]
    fn only_a_long_text_counts_for_heap() {
        let heap = |len| heap_size(&ShortText::from("a".repeat(len)));
        assert_eq!([0, 15, 16, 1000].map(heap), [0, 0, 32, 1008]);
    }

    #[test]
    fn a_text_of_any_length_comes_back_as_it_was() {
        for whole in ["abcdefghijklmnopqrstuvwxyz", &"\0".repeat(20), "aé€😀aé€😀"] {
            for text in (0..=whole.len()).filter_map(|len| whole.get(..len)) {
                assert_eq!(String::from(ShortText::from(text.to_owned())), text);
            }
        }
    }
}

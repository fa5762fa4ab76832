//! The hash of a combiner's or a join's table, which never leaves its task.

use std::hash::{BuildHasher, Hash, Hasher};
use std::hint::select_unpredictable;

use foldhash::fast::FixedState;

#[inline]
pub(super) fn hash_of(key: &impl Hash) -> u64 {
    let mut hasher = TableHasher(PI[0]);
    key.hash(&mut hasher);
    hasher.finish()
}

/// It multiplies and folds as foldhash does, but takes a short string with no branch on its length.
/// Words vary in length at random, so the processor would often guess that branch wrong.
struct TableHasher(u64);

/// Any constants with about as many ones as zeros would do.
const PI: [u64; 2] = [0x243F_6A88_85A3_08D3, 0x1319_8A2E_0370_7344];

impl TableHasher {
    #[inline]
    fn mix(&mut self, a: u64, b: u64) {
        let product = u128::from(self.0 ^ a) * u128::from(PI[1] ^ b);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline(never)]
    fn write_long(&mut self, bytes: &[u8]) {
        self.0 = FixedState::with_seed(self.0).hash_one(bytes);
    }
}

macro_rules! numbers {
    ($($method:ident($number:ty)),*) => {$(
        #[inline]
        fn $method(&mut self, number: $number) {
            self.mix(number as u64, 0);
        }
    )*};
}

impl Hasher for TableHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let len = bytes.len();
        if !(1..16).contains(&len) {
            return self.write_long(bytes);
        }
        // Three bytes cover a string of up to three, and four overlapping quads any longer one.
        let few = u32::from_le_bytes([bytes[0], bytes[len / 2], bytes[len - 1], len as u8]);
        let wide = select_unpredictable(len >= 4, bytes, &[0; 4]);
        let quad = |at: usize| wide[at..].first_chunk().map_or(0, |quad| u32::from_le_bytes(*quad));
        let pair = |a: usize, b: usize| u64::from(quad(a)) << 32 | u64::from(quad(b));
        let (last, step) = (wide.len() - 4, wide.len() / 8 * 4);
        self.mix(pair(0, last), pair(step, last - step));
        self.0 = self.0.wrapping_add(few.into());
    }

    numbers! { write_u8(u8), write_u16(u16), write_u32(u32), write_u64(u64), write_usize(usize) }

    #[inline]
    fn write_u128(&mut self, number: u128) {
        self.mix(number as u64, (number >> 64) as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        let mut last = Self(self.0);
        last.mix(0, 0);
        last.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_byte_of_a_string_and_its_length_change_the_hash() {
        let mut texts = HashSet::new();
        for len in 0..40 {
            for (at, letter) in (0..len).flat_map(|at| ["a", "b", "c"].map(|letter| (at, letter))) {
                let mut text = "a".repeat(len);
                text.replace_range(at..=at, letter);
                texts.insert(text);
            }
        }
        assert_eq!(texts.iter().map(hash_of).collect::<HashSet<_>>().len(), texts.len());
    }

    #[test]
    fn keys_in_a_pattern_spread_over_the_bits_that_a_table_uses() {
        let patterns: [fn(u64) -> u64; 6] = [
            |n| hash_of(&n),
            |n| hash_of(&(n << 48)),
            |n| hash_of(&u128::from(n)),
            |n| hash_of(&(u128::from(n) << 64)),
            |n| hash_of(&(n / 128, n % 128)),
            |n| hash_of(&format!("user-{n}")),
        ];
        for pattern in patterns {
            let (mut lowest, mut highest) = ([0; 16], [0; 16]);
            for hash in (0..16_000).map(pattern) {
                lowest[hash as usize % 16] += 1;
                highest[(hash >> 60) as usize] += 1;
            }
            assert!(lowest.iter().chain(&highest).all(|count| (850..1150).contains(count)));
        }
    }
}

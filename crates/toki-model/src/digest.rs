//! BLAKE3 digests of bytes and of structured data.

use std::{fmt, str::FromStr};

use crate::{Malformed, serde_as_text};

/// A BLAKE3 digest, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Returns the digest of `bytes`, as `b3sum` prints it.
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// Returns the 32 bytes of the digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Returns the first 16 digits, for folder names and display.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl FromStr for Digest {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        blake3::Hash::from_hex(text)
            .map(Self::from)
            .map_err(|_| Malformed::new(text, "a digest of 64 hexadecimal digits"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl Digest {
    /// Returns its first eight bytes as a number.
    pub(crate) fn first_word(&self) -> u64 {
        u64::from_le_bytes(*self.as_bytes().first_chunk().expect("a digest is longer"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(Digest);

/// A hasher for structured data. It hashes a domain tag and then fields, each preceded by its length
/// as eight little-endian bytes, so that different sequences never give the same input.
pub struct Digester(blake3::Hasher);

impl Digester {
    /// Starts a digest. `domain` names its purpose and version, such as `toki.request/v1`.
    pub fn new(domain: &str) -> Self {
        let mut digester = Self(blake3::Hasher::new());
        digester.field(domain);
        digester
    }

    /// Adds one field.
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// Adds a list of fields, after its length.
    pub fn fields(&mut self, list: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        let list = Vec::from_iter(list);
        list.iter().fold(self.count(list.len()), Self::field)
    }

    /// Adds the length of the list that follows, which keeps two neighbouring lists apart.
    pub fn count(&mut self, count: usize) -> &mut Self {
        self.field((count as u64).to_le_bytes())
    }

    /// Returns the digest of the fields so far.
    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_boundary_between_fields_changes_the_digest() {
        assert_ne!(
            Digester::new("d").field("ab").field("c").finish(),
            Digester::new("d").field("a").field("bc").finish()
        );
    }
}

//! Content hashes: the names of messages, nodes, heads and models.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The first 128 bits of a BLAKE3 hash. Stored ids are digests, so how one is made is part of the stored format.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, pattern = "^[0-9a-f]{32}$", description = "32 hex digits.")]
pub struct Digest(pub [u8; 16]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::cut(blake3::hash(bytes.as_ref()))
    }

    /// Each part is framed by its length, so moving a boundary changes the digest.
    pub fn of_parts<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_le_bytes());
            hasher.update(part.as_ref());
        }
        Self::cut(hasher.finalize())
    }

    /// The next link of a hash chain.
    pub fn then(self, next: Self) -> Self {
        Self::of([self.0, next.0].as_flattened())
    }

    /// Every link of the hash chain from `root` through these.
    pub fn chain(root: Self, items: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let links = items.into_iter().scan(root, |link, item| {
            *link = link.then(item);
            Some(*link)
        });
        links.collect()
    }

    pub fn random() -> Self {
        Self(fastrand::u128(..).to_le_bytes())
    }

    /// Enough digits to tell things apart on a screen.
    pub fn short(self) -> String {
        format!("{:08x}", u128::from_be_bytes(self.0) >> 96)
    }

    fn cut(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl FromStr for Digest {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

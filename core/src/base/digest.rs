//! Shortens a value that is only ever compared.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A digest serves for comparisons within one process. It is never stored.
pub(crate) fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

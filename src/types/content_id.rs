//! Ids that are derived from content, so that the same input always gives the same record.

use uuid::{Builder, Uuid};

/// A version 8 UUID from the first 16 bytes of the hash.
pub fn to_content_id(hasher: &blake3::Hasher) -> Uuid {
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    Builder::from_custom_bytes(bytes).into_uuid()
}

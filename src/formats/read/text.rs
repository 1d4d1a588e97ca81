//! Reads and decodes a text file of limited size.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::system::limited_read::read_limited;

/// Decodes UTF-8, or UTF-16 if the file starts with a UTF-16 byte order mark. Fails on invalid byte sequences.
pub fn read_text(path: &Path, max_size_mib: u64) -> Result<String> {
    let bytes = read_limited(path, max_size_mib)?;
    let (text, encoding, has_invalid_bytes) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!has_invalid_bytes, "the file is not valid {} text; save it as UTF-8", encoding.name());
    Ok(text.into_owned())
}

/// Like [`read_text`], but replaces invalid byte sequences with U+FFFD.
pub fn read_text_lossy(path: &Path, max_size_mib: u64) -> Result<String> {
    let bytes = read_limited(path, max_size_mib)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

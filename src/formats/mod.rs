//! Readers and writers of third-party file formats.

pub mod export;
pub mod read;

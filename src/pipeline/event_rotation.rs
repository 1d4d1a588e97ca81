//! Numbers the event logs in a directory and deletes the oldest.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::event_format::{MAX_LOG_BYTES, has_event_log_extension};
use crate::types::EVENTS_EXTENSION;

/// Deletes the oldest logs until the rest total at most [`MAX_LOG_BYTES`], and returns the path for a new log.
///
/// Logs are named by sequence number and not by date, because the system clock may be wrong.
pub fn rotate_logs(directory: &Path) -> Result<PathBuf> {
    fs::create_dir_all(directory)?;
    let mut logs = Vec::new();
    for entry in fs::read_dir(directory)?.flatten() {
        let path = entry.path();
        if let Some(sequence_number) = parse_sequence_number(&path) {
            logs.push((sequence_number, path));
        }
    }
    logs.sort();

    let mut total_bytes = 0;
    for (_, path) in logs.iter().rev() {
        total_bytes += path.metadata()?.len();
        if total_bytes > MAX_LOG_BYTES {
            fs::remove_file(path)?;
        }
    }
    let next_number = logs.last().map_or(1, |(sequence_number, _)| sequence_number.saturating_add(1));
    Ok(directory.join(format!("{next_number:06}.{EVENTS_EXTENSION}")))
}

/// Returns `None` unless `path` is a numbered event log.
fn parse_sequence_number(path: &Path) -> Option<u32> {
    if !has_event_log_extension(path) {
        return None;
    }
    path.file_stem()?.to_str()?.parse().ok()
}

//! The event log's file format: JSON lines, with an [`EventLogHeader`] and then one `inspect::Event` per line.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::types::EVENTS_EXTENSION;

pub const FORMAT_VERSION: u32 = 2;
/// Its header holds the whole tower list and every stored finding, and it has no `surroundings` events.
pub const OLDEST_FORMAT_VERSION: u32 = 1;
/// About six hours at 30 frames/s. It limits the size of one log, and also the total size of the older logs.
pub const MAX_LOG_BYTES: u64 = 1 << 30;

/// `C` is `InspectionConfig`, or raw JSON for a reader that has yet to check `format_version`.
#[derive(Serialize, Deserialize)]
pub struct EventLogHeader<C> {
    #[serde(rename = "pylonwatch_events")]
    pub format_version: u32,
    #[serde(rename = "briefing")]
    pub config: C,
}

pub fn has_event_log_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EVENTS_EXTENSION)
}

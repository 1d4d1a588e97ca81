//! Names of the files and subdirectories in a data directory (`store.data_dir`).

/// The SQLite database. Its presence identifies a directory as a data directory.
pub const STORE_FILE: &str = "findings.sqlite";
/// Contains the JPEG files of the findings.
pub const EVIDENCE_DIRECTORY: &str = "evidence";
/// Contains the event logs, which record the inspection engine's inputs for replay.
pub const EVENTS_DIRECTORY: &str = "events";
/// The file extension of an event log.
pub const EVENTS_EXTENSION: &str = "jsonl";

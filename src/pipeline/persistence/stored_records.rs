//! Opens the store at startup and loads the records of earlier runs.

use anyhow::Result;

use crate::config::read_device_id;
use crate::detect::ExecutionMode;
use crate::store::{ChangeCursor, LazyStore};
use crate::types::Record;

/// In [`ExecutionMode::Latency`] (a live camera), a corrupt database is replaced with a new one.
pub fn load_stored_records(store: &mut LazyStore, execution_mode: ExecutionMode) -> Result<Vec<Record>> {
    match open_and_load(store) {
        Err(error) if execution_mode == ExecutionMode::Latency => {
            store.recreate_if_corrupt(error)?;
            open_and_load(store)
        }
        result => result,
    }
}

fn open_and_load(store: &mut LazyStore) -> Result<Vec<Record>> {
    let store = store.get_or_open()?;
    store.remove_temp_files();
    // This fails on a full disk, whose records can still be read. The commit thread reports write failures.
    store.set_owner_device(&read_device_id()).ok();
    store.load_records(&mut ChangeCursor::default())
}

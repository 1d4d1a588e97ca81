//! A store that is opened on first use, for a daemon that must keep running while its disk is unusable.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::ErrorCode;
use tracing::error;
use uuid::Uuid;

use super::Store;
use crate::types::STORE_FILE;

pub struct LazyStore {
    data_dir: PathBuf,
    /// `None` until an attempt to open it has succeeded.
    store: Option<Store>,
}

impl LazyStore {
    pub fn new(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned(), store: None }
    }

    /// Returns the store, opening or creating it if necessary. After a failure, the next call tries again.
    pub fn get_or_open(&mut self) -> Result<&mut Store> {
        let mut store = match self.store.take() {
            Some(store) => store,
            None => Store::create(&self.data_dir)?,
        };
        store.reconnect_if_read_only();
        Ok(self.store.insert(store))
    }

    /// If `error` reports a corrupt database, renames the file so that the next `get_or_open` creates a new one.
    /// Any other error is returned.
    pub fn recreate_if_corrupt(&mut self, error: anyhow::Error) -> Result<()> {
        let error_code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        if !matches!(error_code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            return Err(error);
        }
        self.store = None;
        let backup_path = self.data_dir.join(format!("damaged-{}.sqlite", Uuid::new_v4()));
        error!("{error:#}; renaming the corrupt database to {} and creating a new one", backup_path.display());
        Ok(std::fs::rename(self.data_dir.join(STORE_FILE), backup_path)?)
    }
}

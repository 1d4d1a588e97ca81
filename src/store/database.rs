//! The SQLite connection: opening, transactions, statements and JSON records.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, MAIN_DB, OpenFlags, Params, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::schema::{Format, ensure_schema, read_format};
use crate::types::{DeliveryResult, OutboxKey, STORE_FILE, StoreKind};

/// One connection to a store. Each thread opens its own, and SQLite's file lock serialises the writers.
pub struct Store {
    connection: Connection,
    pub(super) kind: StoreKind,
    pub(super) data_dir: PathBuf,
    /// Delivery results that could not be committed, for example because the disk is full or read-only.
    pub(super) uncommitted_results: Vec<(OutboxKey, DeliveryResult)>,
}

impl Store {
    /// Opens the store in `data_dir`, creating the directory and the database if they do not exist.
    pub fn create(data_dir: &Path) -> Result<Self> {
        std::fs::create_dir_all(data_dir).with_context(|| {
            format!("cannot create the data directory {}; give a writable one with --data-dir", data_dir.display())
        })?;
        Self::connect(data_dir, OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Opens an existing store. A mistyped `data_dir` must be an error, not an empty store that reports no defects.
    ///
    /// A store of an earlier format is migrated in a private copy in memory, so that reading it changes nothing and
    /// works on a read-only disk.
    pub fn open(data_dir: &Path) -> Result<Self> {
        ensure!(
            data_dir.join(STORE_FILE).is_file(),
            "there is no {STORE_FILE} in {}; give the --data-dir that run, replay or ground used",
            data_dir.display()
        );
        Self::connect(data_dir, OpenFlags::empty())
    }

    /// Creates the fallback store for records that cannot be written to disk.
    pub fn in_memory() -> Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        ensure_schema(&mut connection)?;
        Ok(Self { connection, kind: StoreKind::Memory, data_dir: PathBuf::new(), uncommitted_results: Vec::new() })
    }

    fn connect(data_dir: &Path, flags: OpenFlags) -> Result<Self> {
        let path = data_dir.join(STORE_FILE);
        let connection =
            open_connection(&path, flags).with_context(|| format!("cannot open the store {}", path.display()))?;
        Ok(Self { connection, kind: StoreKind::Disk, data_dir: data_dir.to_owned(), uncommitted_results: Vec::new() })
    }

    /// A connection that was opened on a read-only disk stays read-only after the disk has become writable.
    pub(super) fn reconnect_if_read_only(&mut self) {
        if self.connection.is_readonly(MAIN_DB).unwrap_or(false)
            && let Ok(reopened) = Self::create(&self.data_dir)
        {
            self.connection = reopened.connection;
        }
    }

    /// Whether `error` comes from the database, not from an invalid record, so that a retry may succeed.
    pub fn is_transient_error(error: &anyhow::Error) -> bool {
        error.is::<rusqlite::Error>()
    }

    /// Runs `operation` in a write transaction, which is rolled back if it fails.
    pub(super) fn with_transaction<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
            .with_context(|| self.format_write_error())?;
        let value = operation()?;
        transaction.commit().with_context(|| self.format_write_error())?;
        Ok(value)
    }

    /// Runs one statement, and returns whether it changed any row.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<bool> {
        let changed_row_count = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(params))
            .with_context(|| self.format_write_error())?;
        Ok(changed_row_count > 0)
    }

    pub(super) fn query_rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        parse_row: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let run_query =
            || self.connection.prepare_cached(sql)?.query_and_then(params, parse_row)?.collect::<Result<_>>();
        run_query().with_context(|| format!("cannot read the store in {}", self.data_dir.display()))
    }

    /// Runs a query that selects the column `record`.
    pub(super) fn query_records<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.query_rows(sql, params, deserialize_record)
    }

    fn format_write_error(&self) -> String {
        format!("cannot save a record in {}; check the disk", self.data_dir.join(STORE_FILE).display())
    }
}

fn open_connection(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let mut connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // With the default rollback journal, an idle store is a single file, which can be copied or read from a
    // read-only card. EXTRA also syncs the deletion of the journal, which is the commit point.
    connection.pragma_update(None, "synchronous", "EXTRA")?;
    if !flags.contains(OpenFlags::SQLITE_OPEN_CREATE) && read_format(&connection)? == Format::Version2 {
        connection = Connection::open_in_memory()?;
        connection.restore(MAIN_DB, path, None::<fn(_)>)?;
    }
    ensure_schema(&mut connection)?;
    Ok(connection)
}

/// Converts `record` to JSON, and checks that it parses again. A NaN or an infinity is written as `null`, and one
/// such record would make every later query of its table fail.
pub(super) fn serialize_record<T: Serialize + DeserializeOwned>(record: &T) -> Result<String> {
    let json = serde_json::to_string(record)?;
    serde_json::from_str::<T>(&json).context("invalid record: it contains a number that is not finite")?;
    Ok(json)
}

/// Parses the JSON in the column `record` of `row`.
pub(super) fn deserialize_record<T: DeserializeOwned>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref("record")?.as_str()?)?)
}

pub(super) fn parse_uuid_column(row: &Row, column_name: &str) -> Result<Uuid> {
    Ok(row.get_ref(column_name)?.as_str()?.parse()?)
}

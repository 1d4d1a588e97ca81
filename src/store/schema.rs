//! The database schema and its format version.
//!
//! Table and column names are part of the released format. Each `record` column holds a value as JSON.
//!
//! | Table | One row for each | Other columns |
//! |---|---|---|
//! | `findings` | `Finding` | |
//! | `observations` | `ObservationRecord` | |
//! | `coverage` | `TowerResult` | `own_tower`: the `TowerId` if this device produced the result, else NULL |
//! | `photos` | `EvidenceImage` | `view`: the name of its `EvidenceKind`; `is_kept`: its `Retention` |
//! | `review_events` | `ReviewEvent` | |
//! | `changes` | Row of the five tables above | `sequence`: increases with every write. Triggers maintain it |
//! | `owner` | (at most one row) | `board`: the id of the device that records into this store |
//! | `outbox` | Undelivered record and link | See the `outbox` module |

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, TransactionBehavior};

use super::change_feed::RecordTable;
use super::migration::migrate_format_2;
use super::outbox::build_send_order_sql;
use super::retention::Retention;

/// Stored in SQLite's `user_version`.
const FORMAT_VERSION: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// A newly created database.
    Empty,
    Version2,
    Current,
}

/// Creates the tables of an empty database, or migrates an earlier format, in one transaction.
pub(super) fn ensure_schema(connection: &mut Connection) -> Result<()> {
    if read_format(connection)? == Format::Current {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the write lock: another process may have done the work meanwhile.
    match read_format(&transaction)? {
        Format::Current => return Ok(()),
        Format::Empty => transaction.execute_batch(&(build_format_2_tables_sql() + &build_format_3_tables_sql()))?,
        Format::Version2 => migrate_format_2(&transaction).context("cannot migrate it from format 2")?,
    }
    transaction.execute_batch(&build_change_triggers_sql())?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(transaction.commit()?)
}

/// Fails for an unsupported format.
pub(super) fn read_format(connection: &Connection) -> Result<Format> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    match version {
        0 => Ok(Format::Empty),
        1 => bail!(
            "unsupported store format {version}, expected {FORMAT_VERSION}: a pre-release version wrote it, and it \
             cannot be migrated; use another data directory"
        ),
        2 => Ok(Format::Version2),
        FORMAT_VERSION => Ok(Format::Current),
        _ => bail!("unsupported store format {version}, expected {FORMAT_VERSION}; upgrade pylonwatch"),
    }
}

/// The tables that are the same as in format 2.
fn build_format_2_tables_sql() -> String {
    let send_order = build_send_order_sql();
    format!(
        "CREATE TABLE findings (id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, record TEXT NOT NULL) STRICT;
     CREATE TABLE coverage (
         id INTEGER NOT NULL UNIQUE, revision INTEGER NOT NULL, own_tower TEXT UNIQUE, record TEXT NOT NULL) STRICT;
     CREATE TABLE owner (board TEXT NOT NULL) STRICT;
     CREATE TABLE outbox (
         place INTEGER PRIMARY KEY AUTOINCREMENT, link INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
         rank INTEGER NOT NULL, version INTEGER NOT NULL, standing INTEGER NOT NULL, UNIQUE (link, kind, subject)) STRICT;
     CREATE INDEX outbox_order ON outbox (link, {send_order});"
    )
}

/// The tables that format 3 adds or redefines.
pub(super) fn build_format_3_tables_sql() -> String {
    let prunable = Retention::Prunable as u8;
    format!(
        "CREATE TABLE observations (id TEXT NOT NULL UNIQUE, record TEXT NOT NULL) STRICT;
     CREATE TABLE photos (
         finding TEXT NOT NULL, view TEXT NOT NULL, revision INTEGER NOT NULL, record TEXT NOT NULL,
         is_kept INTEGER NOT NULL DEFAULT {prunable}, UNIQUE (finding, view, revision)) STRICT;
     CREATE TABLE review_events (id TEXT NOT NULL UNIQUE, record TEXT NOT NULL) STRICT;
     CREATE TABLE changes (
         sequence INTEGER PRIMARY KEY AUTOINCREMENT, table_name TEXT NOT NULL, row_id INTEGER NOT NULL,
         UNIQUE (table_name, row_id)) STRICT;"
    )
}

fn build_change_triggers_sql() -> String {
    let mut sql = String::new();
    for table_name in RecordTable::ALL.map(RecordTable::name) {
        for operation in ["insert", "update"] {
            // `REPLACE` cannot be used here, because the conflict policy of the triggering statement overrides it.
            sql += &format!(
                "CREATE TRIGGER {table_name}_{operation} AFTER {operation} ON {table_name} BEGIN
                     DELETE FROM changes WHERE table_name = '{table_name}' AND row_id = new.rowid;
                     INSERT INTO changes (table_name, row_id) VALUES ('{table_name}', new.rowid);
                 END;"
            );
        }
    }
    sql
}

//! Reads all records, and then only those that any process has changed since.

use anyhow::{Context, Result};
use rusqlite::{Params, Row};

use super::Store;
use super::database::deserialize_record;
use super::records::parse_tower_result_row;
use super::retention::Retention;
use crate::report::{InspectionReport, ReportIndex, ReportOptions};
use crate::types::Record;

/// A reader's position in the table `changes`. The default is that of a reader without any record.
#[derive(Clone, Copy, Default)]
pub struct ChangeCursor(Option<i64>);

#[derive(Clone, Copy)]
pub(super) enum RecordTable {
    ReviewEvents,
    TowerResults,
    Observations,
    Findings,
    Images,
}

impl RecordTable {
    /// In read order. A record that can pass a tower comes before those that can fail it, so a write between two
    /// queries cannot make a tower pass.
    pub const ALL: [Self; 5] =
        [Self::ReviewEvents, Self::TowerResults, Self::Observations, Self::Findings, Self::Images];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReviewEvents => "review_events",
            Self::TowerResults => "coverage",
            Self::Observations => "observations",
            Self::Findings => "findings",
            Self::Images => "photos",
        }
    }

    fn parse_row(self, row: &Row) -> Result<Record> {
        Ok(match self {
            Self::ReviewEvents => Record::Review(deserialize_record(row)?),
            Self::TowerResults => Record::TowerResult(parse_tower_result_row(row)?),
            Self::Observations => Record::Observation(deserialize_record(row)?),
            Self::Findings => Record::Finding(deserialize_record(row)?),
            Self::Images => {
                let is_available = row.get::<_, u8>("is_kept")? != Retention::Deleted as u8;
                Record::Image { image: deserialize_record(row)?, is_available }
            }
        })
    }
}

impl Store {
    /// Returns the records that have changed since `cursor`, and advances it. A record that is written during the call
    /// may be returned again by the next one.
    pub fn load_records(&self, cursor: &mut ChangeCursor) -> Result<Vec<Record>> {
        let sql = "SELECT coalesce(max(sequence), 0) FROM changes";
        let last_sequence: i64 = self.query_rows(sql, (), |row| Ok(row.get(0)?))?.pop().context("no sequence")?;
        let mut records = Vec::new();
        for table in RecordTable::ALL {
            records.append(&mut match cursor.0 {
                None => self.query_table(table, "true", ())?,
                Some(sequence) if sequence == last_sequence => break,
                // Without `NOT INDEXED`, SQLite would scan all of the table's changes by their name.
                Some(sequence) => self.query_table(
                    table,
                    "rowid IN (SELECT row_id FROM changes NOT INDEXED WHERE sequence > ?1 AND table_name = ?2)",
                    (sequence, table.name()),
                )?,
            });
        }
        cursor.0 = Some(last_sequence);
        Ok(records)
    }

    pub fn load_report(&self, options: ReportOptions) -> Result<InspectionReport> {
        let mut index = ReportIndex::new(options);
        index.apply_records(self.load_records(&mut ChangeCursor::default())?);
        Ok(index.build_report())
    }

    fn query_table(&self, table: RecordTable, condition: &str, params: impl Params) -> Result<Vec<Record>> {
        let sql = format!("SELECT * FROM {} WHERE {condition} ORDER BY rowid", table.name());
        self.query_rows(&sql, params, |row| table.parse_row(row))
    }
}

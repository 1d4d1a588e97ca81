//! Migrates a database of format 2. Findings, tower results and the outbox stay as they are.
//!
//! The ids of the converted records are derived from their content, so that two copies of one data directory give
//! the same records.

use anyhow::Result;
use rusqlite::Connection;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::database::{deserialize_record, parse_uuid_column, serialize_record};
use super::schema::build_format_3_tables_sql;
use crate::report::{ReportIndex, ReportOptions};
use crate::types::{
    ObservationRecord, Record, RecordDetail, ReviewChange, ReviewEvent, ReviewStatus, ReviewSubject, Submap,
    to_content_id,
};

/// A record of the table `reviews`.
#[derive(Deserialize)]
struct Format2Review {
    review: Option<ReviewStatus>,
    #[serde(default)]
    note: String,
}

/// `connection` must be in a transaction.
pub(super) fn migrate_format_2(connection: &Connection) -> Result<()> {
    connection.execute_batch("ALTER TABLE photos RENAME TO format_2_photos")?;
    connection.execute_batch(&build_format_3_tables_sql())?;
    connection.execute_batch(
        "INSERT INTO photos
         SELECT finding, view, record ->> 'revision', record, is_kept FROM format_2_photos ORDER BY rowid",
    )?;
    convert_submaps(connection)?;
    convert_reviews(connection)?;
    Ok(connection.execute_batch("DROP TABLE format_2_photos; DROP TABLE visits; DROP TABLE reviews")?)
}

fn convert_submaps(connection: &Connection) -> Result<()> {
    let mut insert = connection.prepare("INSERT OR IGNORE INTO observations VALUES (?1, ?2)")?;
    let mut select = connection.prepare("SELECT record FROM visits ORDER BY rowid")?;
    for json in select.query_map((), |row| row.get::<_, String>(0))? {
        let json = json?;
        let submap: Submap = serde_json::from_str(&json)?;
        let observation = ObservationRecord::from_submap(derive_id(&json), submap, RecordDetail::Migrated);
        insert.execute((observation.id.to_string(), serialize_record(&observation)?))?;
    }
    Ok(())
}

/// Format 2 cleared a rejection when better images arrived, so each stored review is of the images that it holds.
fn convert_reviews(connection: &Connection) -> Result<()> {
    let mut index = ReportIndex::new(ReportOptions::default());
    let findings = load_table(connection, "findings")?.into_iter().map(Record::Finding);
    let images = load_table(connection, "photos")?.into_iter().map(|image| Record::Image { image, is_available: true });
    index.apply_records(findings.chain(images));

    let mut insert = connection.prepare("INSERT INTO review_events VALUES (?1, ?2)")?;
    let mut select = connection.prepare("SELECT record, finding FROM reviews ORDER BY rowid")?;
    let mut rows = select.query(())?;
    while let Some(row) = rows.next()? {
        let Format2Review { review, note } = deserialize_record(row)?;
        let finding_id = parse_uuid_column(row, "finding")?;
        let evidence = index.summarize_finding(finding_id).map(|summary| summary.evidence).unwrap_or_default();
        for change in [ReviewChange::Review(review), ReviewChange::Note(note)] {
            if change.is_default() {
                continue;
            }
            let event = ReviewEvent {
                id: derive_id(&serde_json::to_string(&(finding_id, &change, &evidence))?),
                subject: ReviewSubject::Finding(finding_id),
                change,
                author: None,
                time: None,
                evidence: evidence.clone(),
                supersedes: Vec::new(),
            };
            insert.execute((event.id.to_string(), serialize_record(&event)?))?;
        }
    }
    Ok(())
}

fn load_table<T: DeserializeOwned>(connection: &Connection, table_name: &str) -> Result<Vec<T>> {
    connection.prepare(&format!("SELECT record FROM {table_name}"))?.query_and_then((), deserialize_record)?.collect()
}

fn derive_id(content: &str) -> Uuid {
    to_content_id(blake3::Hasher::new().update(content.as_bytes()))
}

//! The transactional outbox: one entry for each record and link that a ground station has not acknowledged.
//!
//! An entry only refers to its record, which is loaded when the entry is sent, so that only the latest revision is
//! transmitted. The columns of the table `outbox`:
//!
//! | Column | Content |
//! |---|---|
//! | `place`, `version` | The `row_id` and `version` of the entry's `OutboxKey` |
//! | `link` | A `Link` |
//! | `kind` | `KIND_FINDING`, `KIND_OBSERVATION`, `KIND_TOWER_RESULT` or the name of an `EvidenceKind` |
//! | `subject` | The id of the finding, observation or tower result |
//! | `rank` | A `Priority` |
//! | `standing` | A `DeliveryState` |

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::named_params;
use tracing::warn;
use uuid::Uuid;

use super::{Store, geotag};
use crate::types::{
    BatchRequest, DeliveryResult, DeliveryState, EvidenceImage, EvidenceKind, Finding, GroundMessage, Link, OutboxItem,
    OutboxKey, Priority,
};

/// A batch ends once its JPEG data reaches this size, so that a new finding does not wait long behind images.
const MAX_BATCH_BYTES: usize = 1 << 20;
const KIND_FINDING: &str = "finding";
const KIND_OBSERVATION: &str = "observation";
const KIND_TOWER_RESULT: &str = "verdict";
const INITIAL_VERSION: i64 = 1;

/// The record that an entry refers to.
pub(super) enum OutboxRef<'a> {
    Finding(&'a Finding),
    Observation { id: Uuid },
    TowerResult { id: i64 },
    EvidenceImage(&'a EvidenceImage),
}

#[derive(Debug, Default)]
pub struct OutboxBatch {
    /// In send order.
    pub items: Vec<OutboxItem>,
    /// The number of entries queued for the link, including `items`.
    pub backlog: u32,
}

/// An entry whose record has not been loaded.
struct OutboxEntry {
    key: OutboxKey,
    kind: String,
    record_id: String,
}

impl OutboxRef<'_> {
    fn kind(&self) -> &'static str {
        match self {
            Self::Finding(_) => KIND_FINDING,
            Self::Observation { .. } => KIND_OBSERVATION,
            Self::TowerResult { .. } => KIND_TOWER_RESULT,
            Self::EvidenceImage(image) => image.kind.name(),
        }
    }

    fn format_record_id(&self) -> String {
        match self {
            Self::Finding(finding) => finding.id.to_string(),
            Self::Observation { id } => id.to_string(),
            Self::TowerResult { id } => id.to_string(),
            Self::EvidenceImage(image) => image.finding_id.to_string(),
        }
    }

    fn priority(&self) -> Priority {
        match self {
            Self::Finding(finding) if finding.revision <= 1 => Priority::NewFinding,
            Self::Finding(_) | Self::Observation { .. } | Self::TowerResult { .. } => Priority::Update,
            Self::EvidenceImage(image) => match image.kind {
                EvidenceKind::Thumbnail => Priority::Thumbnail,
                EvidenceKind::Crop => Priority::Crop,
                EvidenceKind::Context => Priority::Context,
            },
        }
    }
}

/// The sort keys of the send order: deferred entries last, then by priority, then by state. Pending entries go
/// oldest first. Retried entries go newest first, so that after an outage old flights do not delay the current one.
///
/// The index `outbox_order` is built on the same expressions, so they are part of the store format. The values are
/// literals because SQLite does not match an expression index against bound parameters.
pub(super) fn build_send_order_sql() -> String {
    let deferred = DeliveryState::Deferred as u8;
    let pending = DeliveryState::Pending as u8;
    format!("standing = {deferred}, rank, standing, iif(standing = {pending}, place, -place)")
}

impl Store {
    /// Queues `record` on each link that carries it. An existing entry gets a new version and keeps its priority.
    pub(super) fn enqueue_record(&self, record: OutboxRef) -> Result<()> {
        let priority = record.priority();
        let record_id = record.format_record_id();
        // Crops and context images are too large for the radio.
        let links: &[Link] =
            if priority <= Priority::Thumbnail { &[Link::Radio, Link::Network] } else { &[Link::Network] };
        for &link in links {
            self.execute(
                "INSERT INTO outbox (link, kind, subject, rank, version, standing)
                 VALUES (:link, :kind, :record_id, :priority, :initial_version, :pending)
                 ON CONFLICT DO UPDATE SET version = version + 1, standing = :pending",
                named_params! {
                    ":link": link as u8,
                    ":kind": record.kind(),
                    ":record_id": record_id,
                    ":priority": priority as u8,
                    ":initial_version": INITIAL_VERSION,
                    ":pending": DeliveryState::Pending as u8,
                },
            )?;
        }
        Ok(())
    }

    /// Loads the first entries in send order. They stay queued until `report_results` reports their delivery.
    pub fn next_batch(&mut self, request: BatchRequest) -> Result<OutboxBatch> {
        let mut items = Vec::new();
        let mut skipped_results = Vec::new();
        let mut jpeg_bytes = 0;
        for entry in self.select_entries(request)? {
            match self.load_message(&entry) {
                Ok(Some(message)) => {
                    if let GroundMessage::EvidenceImage(_, jpeg) = &message {
                        jpeg_bytes += jpeg.len();
                    }
                    items.push(OutboxItem { key: entry.key, message });
                }
                // The file no longer exists, so the entry is dropped.
                Ok(None) => skipped_results.push((entry.key, DeliveryResult::Delivered)),
                Err(error) => {
                    warn!("{error:#}");
                    skipped_results.push((entry.key, DeliveryResult::Requeued(DeliveryState::Deferred)));
                }
            }
            if jpeg_bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        self.report_results(&skipped_results);
        Ok(OutboxBatch { items, backlog: self.count_backlog(request.link)? })
    }

    /// Removes delivered entries and updates the state of requeued ones.
    ///
    /// A disk that is not writable must not prevent delivery. If the commit fails, the results are kept in memory,
    /// where `next_batch` takes them into account, and are committed together with the next ones.
    pub fn report_results(&mut self, results: &[(OutboxKey, DeliveryResult)]) {
        if results.is_empty() {
            return;
        }
        let was_failing = !self.uncommitted_results.is_empty();
        self.uncommitted_results.extend(results);
        let commit_result = self.with_transaction(|| {
            for &(key, result) in &self.uncommitted_results {
                match result {
                    DeliveryResult::Delivered => self.mark_delivered(key)?,
                    DeliveryResult::Requeued(state) => self.requeue_entry(key, state)?,
                }
            }
            Ok(())
        });
        match commit_result {
            Ok(()) => self.uncommitted_results.clear(),
            Err(error) if !was_failing => warn!("{error:#}"),
            Err(_) => {}
        }
    }

    fn select_entries(&self, request: BatchRequest) -> Result<Vec<OutboxEntry>> {
        let sql = format!(
            "SELECT place, version, kind, subject FROM outbox WHERE link = ?1 AND standing <= ?2 ORDER BY {} LIMIT ?3",
            build_send_order_sql()
        );
        // Each uncommitted result may exclude one of the selected rows.
        let row_limit = (request.limit + self.uncommitted_results.len()) as u32;
        let mut entries = self.query_rows(&sql, (request.link as u8, request.max_state as u8, row_limit), |row| {
            let key = OutboxKey { store: self.kind, row_id: row.get("place")?, version: row.get("version")? };
            Ok(OutboxEntry { key, kind: row.get("kind")?, record_id: row.get("subject")? })
        })?;

        let accepts_unacknowledged = request.max_state != DeliveryState::Pending;
        let may_resend =
            |result| accepts_unacknowledged && result == DeliveryResult::Requeued(DeliveryState::Unacknowledged);
        let excluded_keys: HashSet<_> =
            self.uncommitted_results.iter().filter(|(_, result)| !may_resend(*result)).map(|(key, _)| *key).collect();
        entries.retain(|entry| !excluded_keys.contains(&entry.key));
        entries.truncate(request.limit);
        Ok(entries)
    }

    fn count_backlog(&self, link: Link) -> Result<u32> {
        let sql = "SELECT count(*) FROM outbox WHERE link = ?1";
        let row_count: u32 = self.query_rows(sql, [link as u8], |row| Ok(row.get(0)?))?[0];
        let uncommitted_delivery_count =
            self.uncommitted_results.iter().filter(|(_, result)| *result == DeliveryResult::Delivered).count();
        Ok(row_count.saturating_sub(uncommitted_delivery_count as u32))
    }

    fn requeue_entry(&self, key: OutboxKey, state: DeliveryState) -> Result<()> {
        let sql = "UPDATE outbox SET standing = max(standing, ?3) WHERE place = ?1 AND version = ?2";
        self.execute(sql, (key.row_id, key.version, state as u8))?;
        Ok(())
    }

    fn mark_delivered(&self, key: OutboxKey) -> Result<()> {
        // A record that was unacknowledged on the radio is no longer urgent there once the network has delivered it.
        self.execute(
            "UPDATE outbox SET standing = :deferred WHERE link = :radio AND standing = :unacknowledged
             AND (kind, subject) = (SELECT kind, subject FROM outbox WHERE place = :row_id AND version = :version)",
            named_params! {
                ":deferred": DeliveryState::Deferred as u8,
                ":radio": Link::Radio as u8,
                ":unacknowledged": DeliveryState::Unacknowledged as u8,
                ":row_id": key.row_id,
                ":version": key.version,
            },
        )?;
        self.execute("DELETE FROM outbox WHERE place = ?1 AND version = ?2", (key.row_id, key.version))?;
        // If the entry remains, in a newer version, its finding is no longer new to the ground station.
        self.execute("UPDATE outbox SET rank = max(rank, ?2) WHERE place = ?1", (key.row_id, Priority::Update as u8))?;
        Ok(())
    }

    /// Returns `None` if the entry's record or image file does not exist.
    fn load_message(&self, entry: &OutboxEntry) -> Result<Option<GroundMessage>> {
        if entry.kind == KIND_TOWER_RESULT {
            let record = self.load_tower_result(entry.record_id.parse()?)?;
            return Ok(record.map(GroundMessage::TowerResult));
        }
        if entry.kind == KIND_OBSERVATION {
            let observation = self.load_observation(entry.record_id.parse()?)?;
            return Ok(observation.map(|observation| GroundMessage::Observation(observation.into())));
        }
        let finding_id = entry.record_id.parse()?;
        let Some(image_kind) = EvidenceKind::ALL.into_iter().find(|kind| kind.name() == entry.kind) else {
            let finding = self.load_finding(finding_id)?;
            return Ok(finding.map(|finding| GroundMessage::Finding(finding.into())));
        };
        let Some(image) = self.load_latest_image(finding_id, image_kind)? else { return Ok(None) };
        let Some(jpeg) = self.read_jpeg(&image)? else { return Ok(None) };
        Ok(Some(GroundMessage::EvidenceImage(image, geotag::strip_exif(&jpeg))))
    }
}

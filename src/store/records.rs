//! Saves and loads findings, observations and tower results (table `coverage`).

use anyhow::Result;
use rusqlite::{Params, Row};
use uuid::Uuid;

use super::Store;
use super::database::{deserialize_record, serialize_record};
use super::outbox::OutboxRef;
use crate::types::{Finding, ObservationRecord, TowerId, TowerResult, TowerResultRecord};

const INITIAL_REVISION: u32 = 1;

impl Store {
    /// Saves a finding of this drone and queues it for delivery, unless that revision is already stored.
    pub fn save_and_enqueue_finding(&self, finding: &Finding) -> Result<()> {
        self.with_transaction(|| {
            if self.upsert_finding(finding)? {
                self.enqueue_record(OutboxRef::Finding(finding))?;
            }
            Ok(())
        })
    }

    /// Saves `observation` as the next revision of its id and queues it for delivery, unless it adds nothing to the
    /// stored one. A replay without a tower list or a string count keeps the stored ones.
    pub fn save_and_enqueue_observation(&self, observation: &ObservationRecord) -> Result<()> {
        self.with_transaction(|| {
            let mut observation = ObservationRecord { revision: INITIAL_REVISION, ..observation.clone() };
            if let Some(stored) = self.load_observation(observation.id)? {
                if observation.visited_towers.is_empty() && observation.other_towers.is_empty() {
                    observation.visited_towers.clone_from(&stored.visited_towers);
                    observation.other_towers.clone_from(&stored.other_towers);
                }
                observation.strings_per_tower = observation.strings_per_tower.or(stored.strings_per_tower);
                // The path matters only if its directory has to name the tower.
                if stored.source.is_some()
                    && (stored.camera_position.is_some() || !observation.visited_towers.is_empty())
                {
                    observation.source.clone_from(&stored.source);
                }
                observation.revision = stored.revision;
                if observation == stored {
                    return Ok(());
                }
                observation.revision = stored.revision.saturating_add(1);
            }
            self.upsert_observation(&observation)?;
            self.enqueue_record(OutboxRef::Observation { id: observation.id })
        })
    }

    /// Saves `result` as the next revision of this drone's result for the tower and queues it for delivery, unless it
    /// equals the stored one.
    pub fn save_and_enqueue_tower_result(&self, result: &TowerResult) -> Result<()> {
        let tower_id = TowerId::from_position(&result.position).to_string();
        self.with_transaction(|| {
            let has_changed = self.execute(
                "INSERT INTO coverage (id, revision, own_tower, record) VALUES (random(), ?1, ?2, ?3)
                 ON CONFLICT (own_tower) DO UPDATE SET revision = revision + 1, record = ?3 WHERE record != ?3",
                (INITIAL_REVISION, &tower_id, serialize_record(result)?),
            )?;
            if has_changed && let Some(record) = self.query_tower_result("own_tower = ?1", [&tower_id])? {
                self.enqueue_record(OutboxRef::TowerResult { id: record.id })?;
            }
            Ok(())
        })
    }

    /// Returns false if the stored record prevails. The higher revision does, and then the record with `source`,
    /// which is not transmitted, or with `drone`, which an event log lacks. Two replays of one file can give different records of the same revision, so the
    /// JSON text decides last: the order of arrival must not.
    pub(super) fn upsert_finding(&self, finding: &Finding) -> Result<bool> {
        let rank_finding = |finding: &Finding| {
            anyhow::Ok((
                finding.revision,
                (finding.source.is_some(), finding.drone.is_some()),
                serialize_record(finding)?,
            ))
        };
        let rank = rank_finding(finding)?;
        if let Some(stored) = self.load_finding(finding.id)?
            && rank_finding(&stored)? >= rank
        {
            return Ok(false);
        }
        let (revision, _, json) = rank;
        self.execute(
            "INSERT INTO findings (id, revision, record) VALUES (?1, ?2, ?3)
             ON CONFLICT (id) DO UPDATE SET revision = ?2, record = ?3",
            (finding.id.to_string(), revision, json),
        )
    }

    /// Returns false if the stored record prevails, as for [`Self::upsert_finding`].
    pub(super) fn upsert_observation(&self, observation: &ObservationRecord) -> Result<bool> {
        let rank_observation = |observation: &ObservationRecord| {
            anyhow::Ok((observation.revision, observation.detail, serialize_record(observation)?))
        };
        let rank = rank_observation(observation)?;
        if let Some(stored) = self.load_observation(observation.id)?
            && rank_observation(&stored)? >= rank
        {
            return Ok(false);
        }
        let (_, _, json) = rank;
        self.execute(
            "INSERT INTO observations (id, record) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2",
            (observation.id.to_string(), json),
        )
    }

    /// Returns false if this revision or a higher one is already stored.
    pub(super) fn upsert_tower_result(&self, record: &TowerResultRecord) -> Result<bool> {
        self.execute(
            "INSERT INTO coverage (id, revision, record) VALUES (?1, ?2, ?3)
             ON CONFLICT (id) DO UPDATE SET revision = ?2, record = ?3 WHERE revision < ?2",
            (record.id, record.revision, serialize_record(&record.result)?),
        )
    }

    pub(super) fn load_finding(&self, id: Uuid) -> Result<Option<Finding>> {
        Ok(self.query_records("SELECT record FROM findings WHERE id = ?1", [id.to_string()])?.pop())
    }

    pub(super) fn load_observation(&self, id: Uuid) -> Result<Option<ObservationRecord>> {
        Ok(self.query_records("SELECT record FROM observations WHERE id = ?1", [id.to_string()])?.pop())
    }

    pub(super) fn load_tower_result(&self, id: i64) -> Result<Option<TowerResultRecord>> {
        self.query_tower_result("id = ?1", [id])
    }

    fn query_tower_result(&self, condition: &str, params: impl Params) -> Result<Option<TowerResultRecord>> {
        Ok(self.query_rows(&format!("SELECT * FROM coverage WHERE {condition}"), params, parse_tower_result_row)?.pop())
    }

    /// Records `device_id` as the device that writes to this store.
    ///
    /// If the disk was cloned from another drone's, both drones would revise the same tower results under the same
    /// ids. This drone therefore stops revising the existing ones. They are still kept and delivered.
    pub fn set_owner_device(&self, device_id: &str) -> Result<()> {
        let owner_id: Option<String> = self.query_rows("SELECT board FROM owner", (), |row| Ok(row.get(0)?))?.pop();
        if owner_id.as_deref() == Some(device_id) {
            return Ok(());
        }
        self.with_transaction(|| {
            if owner_id.is_some() {
                self.execute("UPDATE coverage SET own_tower = NULL", ())?;
                self.execute("DELETE FROM owner", ())?;
            }
            self.execute("INSERT INTO owner VALUES (?1)", [device_id])?;
            Ok(())
        })
    }
}

pub(super) fn parse_tower_result_row(row: &Row) -> Result<TowerResultRecord> {
    Ok(TowerResultRecord { result: deserialize_record(row)?, id: row.get("id")?, revision: row.get("revision")? })
}

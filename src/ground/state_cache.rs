//! Caches the findings and towers as versioned JSON, so that a client receives only what changed (delta sync).

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::value::to_raw_value;
use uuid::Uuid;

use super::versioned_rows::{SharedJson, VersionedRows};
use crate::report::{FindingRow, FindingSummary, ReportIndex, ReportOptions, TowerRow, TowerSummary};
use crate::store::{ChangeCursor, Store};
use crate::types::TowerId;

/// The version of a client that has no state.
const SNAPSHOT_VERSION: u64 = 0;

pub struct StateCache {
    store: Store,
    cursor: ChangeCursor,
    index: ReportIndex,
    /// Incremented for each row that changes.
    version: u64,
    findings: VersionedRows<Uuid>,
    towers: VersionedRows<TowerId>,
}

/// The changes after a given cache version. Its serialized form is part of `GET /api/state`.
#[derive(Serialize)]
pub struct StateDelta {
    /// The cache version that the client has after it applies the changes.
    #[serde(skip)]
    pub version: u64,
    /// The new and changed findings.
    findings: Vec<SharedJson>,
    #[serde(rename = "removed")]
    removed_finding_ids: Vec<Uuid>,
    /// The new and changed towers. `None` if a delta has none.
    towers: Option<Vec<SharedJson>>,
    #[serde(rename = "removed_towers")]
    removed_tower_ids: Vec<TowerId>,
}

impl StateCache {
    /// `store` must be a connection that is not used for writes.
    pub fn load(store: Store, options: ReportOptions) -> Result<Self> {
        let mut cursor = ChangeCursor::default();
        let mut index = ReportIndex::new(options);
        index.apply_records(store.load_records(&mut cursor)?);
        let report = index.build_report();
        let (findings, towers) = (VersionedRows::new(), VersionedRows::new());
        let mut cache = Self { store, cursor, index, version: SNAPSHOT_VERSION + 1, findings, towers };
        for summary in report.findings {
            cache.set_finding(&summary)?;
        }
        for summary in report.towers {
            cache.set_tower(summary.tower.id(), Some(&summary))?;
        }
        Ok(cache)
    }

    pub fn index(&self) -> &ReportIndex {
        &self.index
    }

    /// Applies the records that were stored since the last call, and serializes the rows that they affect.
    pub fn refresh(&mut self) -> Result<()> {
        let records = self.store.load_records(&mut self.cursor)?;
        if records.is_empty() {
            return Ok(());
        }
        let changes = self.index.apply_records(records);
        // Sorted, so that new findings are inserted oldest first.
        let mut summaries = BTreeMap::new();
        for id in changes.finding_ids {
            let summary = self.index.summarize_finding(id);
            if summary.as_ref().is_none_or(|summary| summary.finding.id != id) {
                self.findings.set_row(id, None, &mut self.version);
            }
            if let Some(summary) = summary {
                let finding = &summary.finding;
                summaries.insert((finding.compute_sort_key(), finding.number, finding.id), summary);
            }
        }
        for summary in summaries.values() {
            self.set_finding(summary)?;
        }
        for id in changes.tower_ids {
            let summary = self.index.summarize_tower(id);
            self.set_tower(id, summary.as_ref().filter(|summary| summary.tower.id() == id))?;
        }
        Ok(())
    }

    pub fn compute_delta_since(&self, client_version: u64) -> StateDelta {
        let (findings, removed_finding_ids) = self.findings.collect_changes_since(client_version);
        let (towers, removed_tower_ids) = self.towers.collect_changes_since(client_version);
        let towers = (client_version == SNAPSHOT_VERSION || !towers.is_empty()).then_some(towers);
        StateDelta { version: self.version, findings, removed_finding_ids, towers, removed_tower_ids }
    }

    fn set_finding(&mut self, summary: &FindingSummary) -> Result<()> {
        let json = to_raw_value(&FindingRow::from_summary(summary))?;
        self.findings.set_row(summary.finding.id, Some(json), &mut self.version);
        Ok(())
    }

    fn set_tower(&mut self, id: TowerId, summary: Option<&TowerSummary>) -> Result<()> {
        let json = summary.map(|summary| to_raw_value(&TowerRow::from_summary(summary))).transpose()?;
        self.towers.set_row(id, json, &mut self.version);
        Ok(())
    }
}

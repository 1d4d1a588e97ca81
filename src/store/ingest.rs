//! Stores records that another device produced. Ingestion is idempotent: the highest revision of each is kept.

use anyhow::Result;

use super::Store;
use super::evidence::ImageOrigin;
use crate::types::{Finding, GroundMessage};

impl Store {
    /// Stores messages from a link, and returns the findings that were new or revised. Status messages are ignored.
    pub fn ingest_messages<'a>(&self, messages: &'a [GroundMessage]) -> Result<Vec<&'a Finding>> {
        let mut findings = Vec::new();
        let mut observations = Vec::new();
        let mut tower_results = Vec::new();
        let mut images = Vec::new();
        for message in messages {
            match message {
                GroundMessage::Finding(finding) => findings.push(&**finding),
                GroundMessage::Observation(observation) => observations.push(&**observation),
                GroundMessage::TowerResult(record) => tower_results.push(record),
                GroundMessage::EvidenceImage(image, jpeg) => images.push((image, jpeg.as_slice())),
                GroundMessage::Status(_) => {}
            }
        }
        let updated_findings = self.ingest_findings(findings)?;
        self.upsert_all(observations, Self::upsert_observation)?;
        self.upsert_all(tower_results, Self::upsert_tower_result)?;
        self.save_images(images, ImageOrigin::Remote)?;
        Ok(updated_findings)
    }

    /// Returns those `findings` that were new or revised.
    pub fn ingest_findings<'a>(&self, findings: Vec<&'a Finding>) -> Result<Vec<&'a Finding>> {
        let updated_findings = self.upsert_all(findings.clone(), Self::upsert_finding)?;
        // Duplicates are included: a crash may have occurred between an earlier commit and its geotag update.
        for finding in &findings {
            self.update_geotags(finding.id)?;
        }
        Ok(updated_findings)
    }

    /// Calls `upsert` for each of `records` in one transaction, and returns those that were new or revised.
    pub(super) fn upsert_all<'a, T>(
        &self,
        records: Vec<&'a T>,
        upsert: impl Fn(&Self, &T) -> Result<bool>,
    ) -> Result<Vec<&'a T>> {
        let mut updated_records = Vec::new();
        if !records.is_empty() {
            self.with_transaction(|| {
                for record in records {
                    if upsert(self, record)? {
                        updated_records.push(record);
                    }
                }
                Ok(())
            })?;
        }
        Ok(updated_records)
    }
}

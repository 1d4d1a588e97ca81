//! Review events. They are only ever added, so no write can undo a person's decision.

use anyhow::Result;

use super::Store;
use super::database::serialize_record;
use crate::types::ReviewEvent;

impl Store {
    /// Returns the number of `events` whose id was not stored yet. The images that they were made on are exempt from
    /// pruning.
    pub fn append_reviews(&self, events: &[ReviewEvent]) -> Result<usize> {
        self.with_transaction(|| {
            let mut new_count = 0;
            for event in events {
                let sql = "INSERT OR IGNORE INTO review_events (id, record) VALUES (?1, ?2)";
                if self.execute(sql, (event.id.to_string(), serialize_record(event)?))? {
                    new_count += 1;
                    for (&finding_id, &revision) in &event.evidence {
                        self.pin_images(finding_id, revision)?;
                    }
                }
            }
            Ok(new_count)
        })
    }
}

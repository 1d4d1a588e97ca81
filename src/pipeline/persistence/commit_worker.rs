//! The thread that commits findings, observations and tower results to the store, and retries while the disk fails.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tracing::error;

use super::evidence_worker::EvidenceJob;
use super::write_health::WriteHealth;
use crate::store::{LazyStore, Store};
use crate::types::{Finding, ObservationRecord, TowerResult};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub enum PendingRecord {
    Finding(Box<Finding>),
    Observation(Box<ObservationRecord>),
    TowerResult(TowerResult),
}

pub struct CommitRequest {
    pub record: PendingRecord,
    /// Dropped after the first commit attempt, even a failed one, which releases the record's alert.
    pub commit_done: Sender<()>,
}

pub struct CommitWorker {
    store: LazyStore,
    /// An in-memory store for the findings and observations that `store` fails to save.
    fallback_store: Arc<Mutex<Store>>,
    geotag_sender: Sender<EvidenceJob>,
    write_health: WriteHealth,
    /// Oldest first. A record stays here for as long as its commit fails with a transient error.
    uncommitted_records: VecDeque<PendingRecord>,
    /// The latest error for which a record was discarded, because a retry could not succeed.
    last_permanent_error: Option<anyhow::Error>,
}

impl CommitWorker {
    pub fn new(
        store: LazyStore,
        fallback_store: Arc<Mutex<Store>>,
        geotag_sender: Sender<EvidenceJob>,
        write_health: WriteHealth,
    ) -> Self {
        Self {
            store,
            fallback_store,
            geotag_sender,
            write_health,
            uncommitted_records: VecDeque::new(),
            last_permanent_error: None,
        }
    }

    /// Runs until `requests` disconnects. Fails if the last attempt failed or a record was discarded.
    pub fn run(mut self, requests: &Receiver<CommitRequest>) -> Result<()> {
        let mut is_failing = !self.write_health.are_record_writes_ok();
        loop {
            let timeout = if is_failing { RETRY_INTERVAL } else { Duration::MAX };
            let request = requests.recv_timeout(timeout);
            let is_disconnected = matches!(request, Err(RecvTimeoutError::Disconnected));
            // Held until the end of this iteration.
            let _commit_done = match request {
                Ok(CommitRequest { record, commit_done }) => {
                    self.uncommitted_records.push_back(record);
                    Some(commit_done)
                }
                Err(_) => None,
            };

            let result = self.commit_queued_records();
            if let Err(error) = &result {
                self.save_newest_record_to_fallback();
                // Only the first of a series of failures is logged.
                if !is_failing {
                    error!("{error:#}");
                }
            }
            is_failing = result.is_err();
            self.write_health.report_record_write(result.is_ok());

            if is_disconnected {
                result?;
                return match self.last_permanent_error {
                    Some(error) => Err(error),
                    None => Ok(()),
                };
            }
        }
    }

    /// Commits `uncommitted_records` in order, and stops at the first transient error.
    fn commit_queued_records(&mut self) -> Result<()> {
        let store = self.store.get_or_open()?;
        while let Some(record) = self.uncommitted_records.front() {
            match record.save_and_enqueue(store) {
                Ok(()) => {
                    // The finding's position may have changed. If the queue is full, the update is dropped.
                    if let PendingRecord::Finding(finding) = record {
                        self.geotag_sender.try_send(EvidenceJob::UpdateGeotags { finding_id: finding.id }).ok();
                    }
                }
                Err(error) if Store::is_transient_error(&error) => return Err(error),
                Err(error) => {
                    error!("{error:#}");
                    self.last_permanent_error = Some(error);
                }
            }
            self.uncommitted_records.pop_front();
        }
        Ok(())
    }

    /// Saves the newest uncommitted record in memory, from where the links can still send it. A tower result is left
    /// out: each store gives it another id, so the ground would receive it as two results.
    fn save_newest_record_to_fallback(&self) {
        let Some(record @ (PendingRecord::Finding(_) | PendingRecord::Observation(_))) =
            self.uncommitted_records.back()
        else {
            return;
        };
        if let Err(error) = record.save_and_enqueue(&self.fallback_store.lock().expect("a panic ends the process")) {
            error!("{error:#}");
        }
    }
}

impl PendingRecord {
    fn save_and_enqueue(&self, store: &Store) -> Result<()> {
        match self {
            Self::Finding(finding) => store.save_and_enqueue_finding(finding),
            Self::Observation(observation) => store.save_and_enqueue_observation(observation),
            Self::TowerResult(result) => store.save_and_enqueue_tower_result(result),
        }
    }
}

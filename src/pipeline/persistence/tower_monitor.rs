//! The thread that computes a tower's status during a run, with the same index as the reports.
//!
//! It is fed the run's records directly and never reads the disk, so the pilot gets results while the disk fails.

use std::collections::BTreeSet;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use tracing::warn;
use uuid::Uuid;

use super::commit_worker::PendingRecord;
use super::record_queue::RecordQueue;
use crate::inspect::Action;
use crate::pipeline::Announcement;
use crate::report::{ReportIndex, ReportOptions};
use crate::types::{IncompleteReason, Record, TowerId};

/// Holds the actions of several minutes, so that frames do not wait while a large store is indexed.
const ACTION_QUEUE_CAPACITY: usize = 16_384;
/// Counting strings takes quadratic time in the number of photos of a tower, so while the aircraft stays there, the
/// requests of this long are answered together.
const EVALUATION_DELAY: Duration = Duration::from_secs(10);

pub struct TowerMonitor {
    action_sender: Sender<Action>,
    thread: JoinHandle<()>,
}

impl TowerMonitor {
    pub fn spawn(options: ReportOptions, stored_records: Vec<Record>, record_queue: RecordQueue) -> Self {
        let (action_sender, action_receiver) = bounded(ACTION_QUEUE_CAPACITY);
        let thread = thread::spawn(move || {
            let mut index = ReportIndex::new(options);
            index.apply_records(stored_records);
            process_actions(index, action_receiver, &record_queue);
        });
        Self { action_sender, thread }
    }

    pub fn queue_action(&self, action: Action) {
        self.action_sender.send(action).expect("the tower monitor runs until its sender is dropped");
    }

    /// Waits until every requested result has been queued.
    pub fn finish(self) {
        drop(self.action_sender);
        self.thread.join().expect("a panic ends the process");
    }
}

fn process_actions(mut index: ReportIndex, actions: Receiver<Action>, record_queue: &RecordQueue) {
    let mut deferred_keys = BTreeSet::new();
    let mut deadline = None;
    loop {
        let timeout =
            deadline.map_or(Duration::MAX, |deadline: Instant| deadline.saturating_duration_since(Instant::now()));
        let received = actions.recv_timeout(timeout);
        let is_disconnected = matches!(received, Err(RecvTimeoutError::Disconnected));
        match received {
            Ok(Action::SaveFinding { finding, .. }) => {
                index.apply_records([Record::Finding(finding)]);
            }
            Ok(Action::SaveObservation(observation)) => {
                index.apply_records([Record::Observation(observation)]);
            }
            Ok(Action::EvaluateTower { tower, inspection, is_leaving: true }) => {
                let key = (tower.id(), inspection);
                deferred_keys.remove(&key);
                evaluate_tower(&index, key, true, record_queue);
            }
            Ok(Action::EvaluateTower { tower, inspection, is_leaving: false }) => {
                deferred_keys.insert((tower.id(), inspection));
                deadline.get_or_insert_with(|| Instant::now() + EVALUATION_DELAY);
            }
            Ok(Action::CaptureEvidence { .. }) | Err(_) => {}
        }
        if is_disconnected || deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
            for key in std::mem::take(&mut deferred_keys) {
                evaluate_tower(&index, key, false, record_queue);
            }
        }
        if is_disconnected {
            return;
        }
    }
}

fn evaluate_tower(
    index: &ReportIndex,
    (tower_id, inspection): (TowerId, String),
    is_leaving: bool,
    record_queue: &RecordQueue,
) {
    let Some(summary) = index.summarize_tower_at(&tower_id.to_position(), &inspection) else {
        warn!("the tower with id {tower_id} has no result in inspection {inspection}");
        return;
    };
    // Another view can assign a defect of this inspection to its tower. An older one stays as it is, and the drone
    // does not learn of its review.
    let is_of_this_inspection =
        |&id: &Uuid| index.summarize_finding(id).is_some_and(|defect| defect.inspections.contains(&inspection));
    let has_unassigned_defect = summary.incomplete_reason == Some(IncompleteReason::DefectNearby)
        && summary.nearby_finding_ids.iter().any(is_of_this_inspection);
    let should_reinspect = is_leaving && (summary.needs_another_flight() || has_unassigned_defect);
    let record = summary.to_result().map(PendingRecord::TowerResult);
    record_queue.queue_record(record, Announcement::Tower { summary: Box::new(summary), should_reinspect });
}

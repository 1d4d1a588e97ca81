//! Dispatches the inspection engine's actions to the commit, alert, evidence and tower monitor threads, so that frame
//! processing does not wait for the disk.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Sender, bounded};
use tokio::sync::watch;
use tracing::error;

use super::alert_worker::run_alert_loop;
use super::commit_worker::{CommitWorker, PendingRecord};
use super::evidence_worker::{EvidenceJob, EvidenceTarget, EvidenceWorker};
use super::record_queue::{DISK_TIMEOUT, RecordQueue};
use super::stored_records::load_stored_records;
use super::tower_monitor::TowerMonitor;
use super::write_health::{WriteHealth, WriteResults};
use crate::detect::ExecutionMode;
use crate::inspect::Action;
use crate::pipeline::Announcement;
use crate::pipeline::evidence::EvidenceFrame;
use crate::report::ReportOptions;
use crate::store::{LazyStore, Store};
use crate::types::{Finding, Record};

/// A full queue blocks frame processing, because frames may be dropped and findings may not.
const ACTION_QUEUE_CAPACITY: usize = 1024;
const EVIDENCE_QUEUE_CAPACITY: usize = 8;

pub struct ActionExecutor {
    /// The aircraft's MAVLink system id, which is set on each finding that has none.
    pub drone_id: Option<u8>,
    /// An in-memory store for the records that cannot be written to disk, so that the links can still send them.
    pub fallback_store: Arc<Mutex<Store>>,
    /// The records that were in the store at startup, until the tower monitor takes them.
    stored_records: Vec<Record>,
    record_queue: RecordQueue,
    tower_monitor: Option<TowerMonitor>,
    encode_sender: Sender<EvidenceJob>,
    commit_thread: JoinHandle<Result<()>>,
    alert_thread: JoinHandle<()>,
    evidence_thread: JoinHandle<Result<()>>,
    write_health: WriteHealth,
    /// Whether frames come from a live camera, for which alerts take priority over disk writes.
    is_live: bool,
}

impl ActionExecutor {
    /// Loads the records of the store in `data_dir`, and spawns the threads. `announce` is called for every action but
    /// [`Action::CaptureEvidence`] and for every tower evaluation, after the commit attempt or after `DISK_TIMEOUT`.
    pub fn spawn(
        data_dir: &Path,
        execution_mode: ExecutionMode,
        announce: impl FnMut(Announcement) + Send + 'static,
    ) -> Result<Self> {
        let is_live = execution_mode == ExecutionMode::Latency;
        let mut store = LazyStore::new(data_dir);
        let load_result = load_stored_records(&mut store, execution_mode);
        let fallback_store = Arc::new(Mutex::new(Store::in_memory()?));
        let write_health = WriteHealth::new(load_result.is_ok());
        let stored_records = match load_result {
            Ok(records) => records,
            // In flight, the pilot must get alerts even if the store is unusable.
            Err(error) if is_live => {
                error!("{error:#}");
                Vec::new()
            }
            Err(error) => return Err(error),
        };

        let (commit_sender, commit_receiver) = bounded(ACTION_QUEUE_CAPACITY);
        let (geotag_sender, geotag_receiver) = bounded(ACTION_QUEUE_CAPACITY);
        let commit_worker = CommitWorker::new(store, fallback_store.clone(), geotag_sender, write_health.clone());
        let commit_thread = thread::spawn(move || commit_worker.run(&commit_receiver));

        let (alert_sender, alert_receiver) = bounded(ACTION_QUEUE_CAPACITY);
        let alert_thread = thread::spawn(move || run_alert_loop(alert_receiver, announce));

        let (encode_sender, encode_receiver) = bounded(EVIDENCE_QUEUE_CAPACITY);
        let evidence_worker = EvidenceWorker::new(LazyStore::new(data_dir), write_health.clone());
        let evidence_thread = thread::spawn(move || evidence_worker.run(&encode_receiver, &geotag_receiver));

        Ok(Self {
            drone_id: None,
            fallback_store,
            stored_records,
            record_queue: RecordQueue { commit_sender, alert_sender },
            tower_monitor: None,
            encode_sender,
            commit_thread,
            alert_thread,
            evidence_thread,
            write_health,
            is_live,
        })
    }

    /// The records that were in the store at startup. Empty after [`Self::start_tower_monitor`].
    pub fn get_stored_records(&self) -> &[Record] {
        &self.stored_records
    }

    /// The findings among [`Self::get_stored_records`].
    pub fn iter_stored_findings(&self) -> impl Iterator<Item = &Finding> {
        self.stored_records.iter().filter_map(|record| match record {
            Record::Finding(finding) => Some(&**finding),
            _ => None,
        })
    }

    /// Call it before the first action. Without it, [`Action::EvaluateTower`] has no effect.
    pub fn start_tower_monitor(&mut self, options: ReportOptions) {
        let records = std::mem::take(&mut self.stored_records);
        self.tower_monitor = Some(TowerMonitor::spawn(options, records, self.record_queue.clone()));
    }

    /// The two flags say whether the latest record write and the latest image write succeeded. The receiver is
    /// woken after every write.
    pub fn subscribe_write_health(&self) -> watch::Receiver<WriteResults> {
        self.write_health.subscribe()
    }

    /// Queues `actions`. If any of them captures evidence, `get_evidence_frame` is called for the frame that caused
    /// them; it returns `None` if that frame is unavailable.
    pub fn execute_actions(
        &self,
        actions: impl IntoIterator<Item = Action>,
        get_evidence_frame: impl FnOnce() -> Option<EvidenceFrame>,
    ) {
        let mut targets = Vec::new();
        for action in actions {
            match action {
                Action::CaptureEvidence { finding_id, defect_bbox } => {
                    targets.push(EvidenceTarget { finding_id, defect_bbox });
                }
                _ => self.queue_commit_and_alert(action),
            }
        }
        if !targets.is_empty()
            && let Some(frame) = get_evidence_frame()
        {
            self.queue_evidence(frame, targets);
        }
    }

    /// Waits until the queues are empty. Fails if a record, or outside a live run an image, could not be saved.
    pub fn finish(self) -> Result<()> {
        if let Some(tower_monitor) = self.tower_monitor {
            tower_monitor.finish();
        }
        drop(self.record_queue);
        drop(self.encode_sender);
        let commit_result = self.commit_thread.join().expect("a panic ends the process");
        self.alert_thread.join().expect("a panic ends the process");
        let evidence_result = self.evidence_thread.join().expect("a panic ends the process");
        commit_result?;
        // In flight the pilot has been notified, and an image that was lost hours ago must not fail the shutdown.
        if self.is_live { Ok(()) } else { evidence_result }
    }

    fn queue_commit_and_alert(&self, mut action: Action) {
        if let Action::SaveFinding { finding, .. } = &mut action {
            finding.drone = finding.drone.or(self.drone_id);
        }
        let record = match &action {
            Action::SaveFinding { finding, .. } => Some(PendingRecord::Finding(finding.clone())),
            Action::SaveObservation(observation) => Some(PendingRecord::Observation(observation.clone())),
            Action::EvaluateTower { .. } | Action::CaptureEvidence { .. } => None,
        };
        self.record_queue.queue_record(record, Announcement::Action(action.clone()));
        // Second, so that a tower result is committed after the records that it was computed from.
        if let Some(tower_monitor) = &self.tower_monitor {
            tower_monitor.queue_action(action);
        }
    }

    fn queue_evidence(&self, frame: EvidenceFrame, targets: Vec<EvidenceTarget>) {
        // A replay can wait for the disk. In flight, detecting new defects matters more than the images of these.
        let timeout = if self.is_live { DISK_TIMEOUT } else { Duration::MAX };
        if self.encode_sender.send_timeout(EvidenceJob::Encode { frame, targets }, timeout).is_err() {
            error!("the disk has stalled: the evidence queue is full, so one frame's evidence images are dropped");
            self.write_health.report_image_write(false);
        }
    }
}

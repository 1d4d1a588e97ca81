//! Queues a record for the commit thread, and its announcement for the alert thread.

use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};

use super::alert_worker::PendingAlert;
use super::commit_worker::{CommitRequest, PendingRecord};
use crate::pipeline::Announcement;

/// The longest that a stalled disk delays an alert, or blocks a live frame that has evidence to save.
pub const DISK_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct RecordQueue {
    pub commit_sender: Sender<CommitRequest>,
    pub alert_sender: Sender<PendingAlert>,
}

impl RecordQueue {
    /// `announcement` is made after the attempt to commit `record`, or after `DISK_TIMEOUT`.
    pub fn queue_record(&self, record: Option<PendingRecord>, announcement: Announcement) {
        let (done_sender, done_receiver) = bounded(0);
        match record {
            Some(record) => {
                let request = CommitRequest { record, commit_done: done_sender };
                self.commit_sender.send(request).expect("the commit thread runs until its senders are dropped");
            }
            None => drop(done_sender),
        }
        let alert = PendingAlert { announcement, commit_done: done_receiver, deadline: Instant::now() + DISK_TIMEOUT };
        self.alert_sender.send(alert).expect("the alert thread runs until its senders are dropped");
    }
}

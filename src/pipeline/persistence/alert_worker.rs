//! The thread that makes each announcement once its record has been committed, or once a deadline has passed.

use std::time::Instant;

use crossbeam_channel::Receiver;

use crate::pipeline::Announcement;

/// An announcement that is made when its commit attempt ends or at `deadline`, whichever is first.
pub struct PendingAlert {
    pub announcement: Announcement,
    /// Disconnects when the commit attempt ends. No message is ever sent on it.
    pub commit_done: Receiver<()>,
    pub deadline: Instant,
}

/// Calls `announce` for each alert, in order, until `alerts` disconnects.
pub fn run_alert_loop(alerts: Receiver<PendingAlert>, mut announce: impl FnMut(Announcement)) {
    for alert in alerts {
        alert.commit_done.recv_deadline(alert.deadline).ok();
        announce(alert.announcement);
    }
}

//! Publishes whether the latest disk writes succeeded.

use tokio::sync::watch;

/// Whether the latest write of each kind succeeded.
#[derive(Clone, Copy)]
pub struct WriteResults {
    /// Findings, observations and tower results.
    pub are_records_ok: bool,
    /// Evidence images.
    pub are_images_ok: bool,
}

/// Subscribers are woken after every write, even if its result is unchanged, because it may have added to the outbox.
#[derive(Clone)]
pub struct WriteHealth {
    sender: watch::Sender<WriteResults>,
}

impl WriteHealth {
    pub fn new(are_record_writes_ok: bool) -> Self {
        let results = WriteResults { are_records_ok: are_record_writes_ok, are_images_ok: true };
        Self { sender: watch::Sender::new(results) }
    }

    pub fn subscribe(&self) -> watch::Receiver<WriteResults> {
        self.sender.subscribe()
    }

    pub fn are_record_writes_ok(&self) -> bool {
        self.sender.borrow().are_records_ok
    }

    pub fn report_record_write(&self, is_ok: bool) {
        self.sender.send_modify(|results| results.are_records_ok = is_ok);
    }

    pub fn report_image_write(&self, is_ok: bool) {
        self.sender.send_modify(|results| results.are_images_ok = is_ok);
    }

    /// Wakes the subscribers only if there was a failure to clear.
    pub fn clear_image_failure(&self) {
        self.sender.send_if_modified(|results| {
            let was_failing = !results.are_images_ok;
            results.are_images_ok = true;
            was_failing
        });
    }
}

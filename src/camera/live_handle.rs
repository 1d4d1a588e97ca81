//! The state that a live camera's capture thread shares with the rest of the daemon.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct LiveHandle {
    is_stopped: AtomicBool,
    received_frame_count: AtomicU64,
    dropped_frame_count: AtomicU64,
    is_hung: AtomicBool,
    fault: Mutex<Option<String>>,
}

impl LiveHandle {
    /// Asks the capture thread to exit, which ends the camera's frame iterator.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    pub fn received_frame_count(&self) -> u64 {
        self.received_frame_count.load(Relaxed)
    }

    /// The number of frames that a newer frame replaced before any detection worker was free.
    pub fn dropped_frame_count(&self) -> u64 {
        self.dropped_frame_count.load(Relaxed)
    }

    /// Whether the camera's driver has hung. Only restarting the process recovers the camera.
    pub fn is_hung(&self) -> bool {
        self.is_hung.load(Relaxed)
    }

    /// Locks the camera's latest error message, which is cleared when frames arrive again.
    pub fn lock_fault(&self) -> MutexGuard<'_, Option<String>> {
        self.fault.lock().expect("a panic ends the process")
    }

    pub(super) fn record_received_frame(&self) {
        self.received_frame_count.fetch_add(1, Relaxed);
    }

    pub(super) fn record_dropped_frame(&self) {
        self.dropped_frame_count.fetch_add(1, Relaxed);
    }

    pub(super) fn set_hung(&self, is_hung: bool) {
        self.is_hung.store(is_hung, Relaxed);
    }
}

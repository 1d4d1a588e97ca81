//! Drops pipelines on separate threads, because stopping one can block indefinitely if its driver has hung.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, ensure};

/// While this many teardowns are blocked, no new pipeline may be built.
const MAX_BLOCKED_TEARDOWNS: usize = 8;

#[derive(Default)]
pub struct TeardownThreads {
    threads: Vec<JoinHandle<()>>,
}

impl TeardownThreads {
    /// Drops `pipeline` on a new thread, and waits up to `timeout` for the drop to complete.
    pub fn drop_with_timeout(&mut self, pipeline: impl Send + 'static, timeout: Duration) {
        let (done_sender, done_receiver) = mpsc::channel::<()>();
        self.threads.push(thread::spawn(move || {
            drop(pipeline);
            drop(done_sender);
        }));
        done_receiver.recv_timeout(timeout).ok();
    }

    /// Removes the finished threads, and fails if `MAX_BLOCKED_TEARDOWNS` remain.
    pub fn reap_and_check_capacity(&mut self) -> Result<()> {
        self.threads.retain(|thread| !thread.is_finished());
        ensure!(
            self.threads.len() < MAX_BLOCKED_TEARDOWNS,
            "the camera driver has hung: {MAX_BLOCKED_TEARDOWNS} pipelines cannot be stopped; restart the service"
        );
        Ok(())
    }

    /// Whether a teardown was still running at the last call to [`Self::reap_and_check_capacity`].
    pub fn has_blocked_teardown(&self) -> bool {
        !self.threads.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks in `drop` until the channel's sender is dropped.
    struct BlockingDrop(mpsc::Receiver<()>);

    impl Drop for BlockingDrop {
        fn drop(&mut self) {
            self.0.recv().ok();
        }
    }

    #[test]
    fn blocked_teardowns_time_out_and_are_limited_in_number() {
        let mut teardowns = TeardownThreads::default();
        let mut unblock_senders = Vec::new();
        while teardowns.reap_and_check_capacity().is_ok() {
            let (unblock_sender, unblock_receiver) = mpsc::channel();
            unblock_senders.push(unblock_sender);
            teardowns.drop_with_timeout(BlockingDrop(unblock_receiver), Duration::from_millis(1));
        }
        assert_eq!(unblock_senders.len(), MAX_BLOCKED_TEARDOWNS);

        drop(unblock_senders);
        while teardowns.reap_and_check_capacity().is_err() {
            thread::yield_now();
        }
    }
}

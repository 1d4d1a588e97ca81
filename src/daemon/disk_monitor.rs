//! A thread that reports the disk's state, and prunes files to enforce `store.quota_mb` and `store.min_free_mb`.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use tracing::{info, warn};

use super::context::DaemonContext;
use super::health::{HealthEvent, HealthHandle};
use super::status::DiskStatus;
use crate::store::{DiskSpace, LazyStore, Store};

const BYTES_PER_MB: u64 = 1_000_000;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A quota check lists the data directory and queries the store, which is too slow to do at every poll.
const POLLS_PER_QUOTA_CHECK: u32 = 20;

struct DiskMonitor {
    context: DaemonContext,
    health: HealthHandle,
    store: LazyStore,
    /// The size of the data directory at the last quota check.
    used_bytes: u64,
    /// Whether the last quota check freed less than was required.
    is_over_limit: bool,
}

/// The thread runs until the camera is stopped.
pub fn spawn_disk_monitor(context: &DaemonContext, health: &HealthHandle) -> Result<()> {
    let monitor = DiskMonitor {
        context: context.clone(),
        health: health.clone(),
        store: LazyStore::new(&context.config.store.data_dir),
        used_bytes: 0,
        is_over_limit: false,
    };
    thread::Builder::new().name("disk-monitor".into()).spawn(move || monitor.run())?;
    Ok(())
}

impl DiskMonitor {
    fn run(mut self) {
        for poll_index in (0..POLLS_PER_QUOTA_CHECK).cycle() {
            if self.context.camera.is_stopped() {
                return;
            }
            let DiskSpace { free_bytes, is_writable } = DiskSpace::query(&self.context.config.store.data_dir);
            self.health.send_or_drop(HealthEvent::DiskSampled(DiskStatus {
                is_writable,
                free_mb: free_bytes / BYTES_PER_MB,
                used_mb: self.used_bytes / BYTES_PER_MB,
            }));
            if poll_index == 0 {
                self.enforce_limits(free_bytes);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn enforce_limits(&mut self, free_bytes: u64) {
        let Ok(store) = self.store.get_or_open() else { return };
        let limits = &self.context.config.store;
        self.used_bytes = store.compute_used_bytes();
        let bytes_over_quota = self.used_bytes.saturating_sub(u64::from(limits.quota_mb) * BYTES_PER_MB);
        let bytes_below_min_free = (u64::from(limits.min_free_mb) * BYTES_PER_MB).saturating_sub(free_bytes);
        let required_bytes = bytes_over_quota.max(bytes_below_min_free);
        let freed_bytes = if required_bytes > 0 { prune_and_log(store, required_bytes) } else { 0 };

        let is_over_limit = freed_bytes < required_bytes;
        if is_over_limit && !self.is_over_limit {
            warn!(
                "cannot keep within store.quota_mb={} and store.min_free_mb={}: all that is left in the data \
                 directory has yet to be delivered",
                limits.quota_mb, limits.min_free_mb
            );
        }
        self.is_over_limit = is_over_limit;
    }
}

/// Returns the number of bytes freed, or 0 after an error.
fn prune_and_log(store: &Store, required_bytes: u64) -> u64 {
    match store.prune_files(required_bytes) {
        Ok(freed_bytes) => {
            if freed_bytes > 0 {
                let freed_mb = freed_bytes as f64 / BYTES_PER_MB as f64;
                info!("deleted {freed_mb:.1} MB of event logs and delivered images to free disk space");
            }
            freed_bytes
        }
        Err(error) => {
            warn!("{error:#}");
            0
        }
    }
}

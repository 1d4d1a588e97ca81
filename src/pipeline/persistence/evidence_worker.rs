//! The thread that encodes, saves and geotags evidence images.
//!
//! One thread does every image write, so that a stale geotag cannot overwrite a newer one.

use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, select_biased};
use tracing::error;
use uuid::Uuid;

use super::write_health::WriteHealth;
use crate::imaging::Resampler;
use crate::pipeline::evidence::EvidenceFrame;
use crate::store::LazyStore;
use crate::types::BoundingBox;

/// A failed image write is not retried, so it is no longer reported after this long without a job.
const FAILURE_CLEAR_DELAY: Duration = Duration::from_secs(2);

pub enum EvidenceJob {
    /// Saves the evidence images of each of `targets`, for which `frame` is the best view so far.
    Encode { frame: EvidenceFrame, targets: Vec<EvidenceTarget> },
    /// Writes the finding's current position to its saved images.
    UpdateGeotags { finding_id: Uuid },
}

/// A finding and its bounding box in an [`EvidenceFrame`].
pub struct EvidenceTarget {
    pub finding_id: Uuid,
    pub defect_bbox: BoundingBox,
}

pub struct EvidenceWorker {
    store: LazyStore,
    resampler: Resampler,
    write_health: WriteHealth,
}

impl EvidenceWorker {
    pub fn new(store: LazyStore, write_health: WriteHealth) -> Self {
        Self { store, resampler: Resampler::default(), write_health }
    }

    /// Runs until both channels disconnect, giving priority to `encode_jobs`. A failed job is logged and later jobs
    /// still run; the last failure is returned.
    pub fn run(mut self, encode_jobs: &Receiver<EvidenceJob>, geotag_jobs: &Receiver<EvidenceJob>) -> Result<()> {
        let mut final_result = Ok(());
        loop {
            // Once one channel has disconnected, this blocks on the other.
            let received = select_biased! {
                recv(encode_jobs) -> job => job.or_else(|_| geotag_jobs.recv()),
                recv(geotag_jobs) -> job => job.or_else(|_| encode_jobs.recv()),
                default(FAILURE_CLEAR_DELAY) => {
                    self.write_health.clear_image_failure();
                    continue;
                }
            };
            let Ok(job) = received else { return final_result };
            if let Err(error) = self.process_job(job) {
                error!("{error:#}");
                final_result = Err(error);
            }
        }
    }

    /// An `Encode` job tries every target, and returns the first failure.
    fn process_job(&mut self, job: EvidenceJob) -> Result<()> {
        match job {
            EvidenceJob::UpdateGeotags { finding_id } => self.store.get_or_open()?.update_geotags(finding_id),
            EvidenceJob::Encode { frame, targets } => {
                let results: Vec<_> = targets.iter().map(|target| self.save_images(&frame, target)).collect();
                self.write_health.report_image_write(results.iter().all(Result::is_ok));
                results.into_iter().collect()
            }
        }
    }

    fn save_images(&mut self, frame: &EvidenceFrame, target: &EvidenceTarget) -> Result<()> {
        let mut images = frame.encode_images(&mut self.resampler, target.finding_id, target.defect_bbox)?;
        self.store.get_or_open()?.save_and_enqueue_images(&mut images)
    }
}

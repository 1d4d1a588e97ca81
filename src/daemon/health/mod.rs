//! The interface to the health monitor, the one task that owns the daemon's health state.
//!
//! Other tasks and threads send it [`HealthEvent`]s through a bounded queue. It publishes a [`HealthSnapshot`] on a
//! `watch` channel after each event, and also on a timer, because a hung thread sends no events.

mod frame_metrics;
mod monitor;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{mpsc, oneshot, watch};

use super::context::DaemonContext;
use super::status::{DaemonStatus, DiskStatus, ModelStatus, NetworkStatus, RadioStatus};
use crate::link::{Health, VisionState};
use crate::pipeline::WriteResults;
use crate::types::{Fault, MonotonicTime};
pub use frame_metrics::{FrameReport, FrameTimes};
use monitor::HealthMonitor;

/// Holds the events of about 8 s at 60 frames per second.
const EVENT_QUEUE_CAPACITY: usize = 1024;

pub enum HealthEvent {
    /// The channel tells whether the action executor's latest record write and image write succeeded.
    ExecutorStarted(watch::Receiver<WriteResults>),
    /// Model loading has finished, with the model's description or an error message.
    ModelLoaded(Result<ModelStatus, String>),
    VisionSampled(VisionSample),
    FrameAnalysed(FrameReport),
    DiskSampled(DiskStatus),
    RadioSampled(RadioSample),
    NetworkChanged(NetworkStatus),
    TestAlertRequested,
    ShutdownStarted,
    /// The reply reflects every event that was sent before this one.
    StatusRequested(oneshot::Sender<DaemonStatus>),
}

/// The vision state at one instant. The inspection thread sends one after each frame.
#[derive(Clone, Copy)]
pub struct VisionSample {
    state: VisionState,
    sampled_at: MonotonicTime,
    /// The camera's total at `sampled_at`.
    dropped_frame_count: u64,
}

/// The state of the MAVLink task.
#[derive(Default)]
pub struct RadioSample {
    pub state: RadioStatus,
    /// The number of distinct defects that the pilot has been notified of.
    pub defect_count: u32,
    /// Whether messages have been sent while no ground station was acknowledging.
    pub is_unacknowledged: bool,
    /// The `HealthSnapshot::test_alert_id` that `state.is_test_acknowledged` refers to.
    pub test_alert_id: u32,
}

#[derive(Clone, Copy, Default)]
pub struct HealthSnapshot {
    pub health: Health,
    /// Whether only a restart can restore inspection. The systemd watchdog is then not fed.
    pub is_stuck: bool,
    /// Changes with each request for a test alert.
    pub test_alert_id: u32,
}

#[derive(Clone)]
pub struct HealthHandle {
    events: mpsc::Sender<HealthEvent>,
    snapshots: watch::Receiver<HealthSnapshot>,
    dropped_event_count: Arc<AtomicU64>,
}

impl VisionSample {
    pub fn new(context: &DaemonContext, state: VisionState) -> Self {
        Self { state, sampled_at: context.clock.now(), dropped_frame_count: context.camera.dropped_frame_count() }
    }

    /// The sampled state, or a video fault if the sample is older than `stall_timeout_s`. `dropped_frame_count` is
    /// the camera's total at `now`.
    fn derive_state(&self, now: MonotonicTime, dropped_frame_count: u64, stall_timeout_s: f64) -> VisionState {
        let expects_frames = !matches!(self.state, Err(Fault::Loading | Fault::StartupFailed));
        if !expects_frames || now - self.sampled_at <= stall_timeout_s {
            return self.state;
        }
        // Frames are dropped only while the camera delivers them and nothing consumes them.
        if dropped_frame_count > self.dropped_frame_count { Err(Fault::TooSlow) } else { Err(Fault::NoCamera) }
    }
}

impl HealthHandle {
    /// Spawns the monitor on the current runtime. It runs until the last handle is dropped.
    pub fn spawn_monitor(context: &DaemonContext) -> Self {
        let (events, event_receiver) = mpsc::channel(EVENT_QUEUE_CAPACITY);
        let (snapshot_sender, snapshots) = watch::channel(HealthSnapshot::default());
        let dropped_event_count = Arc::new(AtomicU64::new(0));
        let monitor = HealthMonitor::new(context.clone(), dropped_event_count.clone());
        tokio::spawn(monitor.run(event_receiver, snapshot_sender));
        Self { events, snapshots, dropped_event_count }
    }

    /// Sends `event` from a task, waiting while the queue is full.
    pub async fn send(&self, event: HealthEvent) {
        self.events.send(event).await.ok();
    }

    /// Sends `event` from a thread outside the runtime, blocking while the queue is full.
    pub fn send_blocking(&self, event: HealthEvent) {
        self.events.blocking_send(event).ok();
    }

    /// Never waits: if the queue is full, `event` is dropped and counted. For periodic events, where the next one
    /// supersedes a lost one.
    pub fn send_or_drop(&self, event: HealthEvent) {
        if self.events.try_send(event).is_err() {
            self.dropped_event_count.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn latest_snapshot(&self) -> HealthSnapshot {
        *self.snapshots.borrow()
    }

    /// Returns the status after all events sent so far. The fields that are read from the operating system
    /// (`temperature_c`, `user_id`, `group_ids`) have their default values.
    pub async fn fetch_status(&self) -> DaemonStatus {
        let (reply_sender, reply) = oneshot::channel();
        self.send(HealthEvent::StatusRequested(reply_sender)).await;
        reply.await.expect("the monitor runs while a handle exists")
    }

    /// Whether inspection has not started, according to all events sent so far.
    pub async fn is_loading(&self) -> bool {
        self.fetch_status().await.faults.contains(&Fault::Loading)
    }

    /// Reports that inspection has stopped, and waits until the monitor has logged its final summary.
    pub async fn report_shutdown(&self) {
        self.send(HealthEvent::ShutdownStarted).await;
        self.fetch_status().await;
    }
}

//! The health monitor task: keeps the latest report of each component, and derives the faults and the status.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mavlink::MessageData;
use mavlink::dialects::ardupilotmega::{ATTITUDE_DATA, GLOBAL_POSITION_INT_DATA};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tracing::{info, warn};

use super::frame_metrics::FrameMetrics;
use super::{HealthEvent, HealthSnapshot, RadioSample, VisionSample};
use crate::daemon::context::DaemonContext;
use crate::daemon::status::{
    DaemonStatus, DiskStatus, FrameStatus, ModelStatus, NetworkStatus, RadioStatus, TelemetryStatus,
};
use crate::link::Health;
use crate::pipeline::WriteResults;
use crate::types::{CameraPose, Fault, MonotonicTime, Zoom};

/// The maximum age of the published snapshot. It bounds the delay of faults that no event reports: a stalled camera,
/// a hung inspection thread, a lost position or a failed write.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(20);
const INPUT_COUNT_INTERVAL: Duration = Duration::from_millis(200);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(60);
/// The autopilot is reported as absent after this long without a message.
const AUTOPILOT_TIMEOUT_S: f64 = 3.0;
/// Longer than any TensorRT engine build.
const MODEL_LOAD_TIMEOUT_S: f64 = 3600.0;

/// A field that is an `Option` is `None` until its first event.
pub struct HealthMonitor {
    context: DaemonContext,
    config_digest: String,
    write_health: Option<watch::Receiver<WriteResults>>,
    model: Option<Result<ModelStatus, String>>,
    vision: VisionSample,
    frame_metrics: FrameMetrics,
    disk: Option<DiskStatus>,
    radio: RadioSample,
    network: Option<NetworkStatus>,
    test_alert_id: u32,
    is_shutting_down: bool,
    /// Events that did not fit into the queue since the last summary.
    dropped_event_count: Arc<AtomicU64>,
}

impl HealthMonitor {
    pub fn new(context: DaemonContext, dropped_event_count: Arc<AtomicU64>) -> Self {
        Self {
            config_digest: context.config.compute_digest(),
            write_health: None,
            model: None,
            vision: VisionSample::new(&context, Err(Fault::Loading)),
            frame_metrics: FrameMetrics::default(),
            disk: None,
            radio: RadioSample::default(),
            network: None,
            test_alert_id: 0,
            is_shutting_down: false,
            dropped_event_count,
            context,
        }
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<HealthEvent>, snapshots: watch::Sender<HealthSnapshot>) {
        let mut publish_timer = create_timer(PUBLISH_INTERVAL);
        let mut input_count_timer = create_timer(INPUT_COUNT_INTERVAL);
        let mut summary_timer = create_timer(SUMMARY_INTERVAL);
        loop {
            tokio::select! {
                event = events.recv() => match event {
                    Some(event) => self.handle_event(event),
                    None => return,
                },
                _ = input_count_timer.tick() => self.sample_input_count(),
                _ = summary_timer.tick(), if !self.is_shutting_down => self.log_summary(),
                _ = publish_timer.tick() => {}
            }
            // The queue is emptied first, so that an outdated vision sample is not mistaken for a stall.
            while let Ok(event) = events.try_recv() {
                self.handle_event(event);
            }
            snapshots.send_replace(self.build_snapshot(self.context.clock.now()));
        }
    }

    fn handle_event(&mut self, event: HealthEvent) {
        match event {
            HealthEvent::ExecutorStarted(write_health) => self.write_health = Some(write_health),
            HealthEvent::ModelLoaded(model) => self.model = Some(model),
            HealthEvent::VisionSampled(sample) => self.vision = sample,
            HealthEvent::FrameAnalysed(report) => self.frame_metrics.record_frame(report),
            HealthEvent::DiskSampled(disk) => self.disk = Some(disk),
            HealthEvent::RadioSampled(sample) => self.radio = sample,
            HealthEvent::NetworkChanged(network) => self.network = Some(network),
            HealthEvent::TestAlertRequested => self.test_alert_id = self.test_alert_id.wrapping_add(1),
            HealthEvent::ShutdownStarted => {
                self.is_shutting_down = true;
                self.log_summary();
            }
            HealthEvent::StatusRequested(reply_sender) => {
                reply_sender.send(self.build_status(self.context.clock.now())).ok();
            }
        }
    }

    fn sample_input_count(&mut self) {
        self.frame_metrics.record_input_count(self.context.clock.now(), self.context.camera.received_frame_count());
    }

    fn log_summary(&mut self) {
        let max_latency_ms = self.frame_metrics.take_max_latency_s() * 1e3;
        info!(
            "{} frames analysed and {} dropped so far; the maximum recent latency was {max_latency_ms:.0} ms",
            self.frame_metrics.analysed_count(),
            self.context.camera.dropped_frame_count(),
        );
        let dropped_event_count = self.dropped_event_count.swap(0, Ordering::Relaxed);
        if dropped_event_count > 0 {
            warn!("{dropped_event_count} health events were dropped because the event loop did not keep up");
        }
    }

    fn build_snapshot(&self, now: MonotonicTime) -> HealthSnapshot {
        let pose = self.context.lock_vehicle().interpolate_pose(now);
        let health = self.derive_health(now, &pose);
        // A restart does not help with a disconnected camera or an engine build in progress.
        let is_stuck = match health.vision_state {
            Err(Fault::Loading) => now.0 > MODEL_LOAD_TIMEOUT_S,
            // A GPU that has failed once may fail on every frame until the process exits.
            Err(Fault::TooSlow | Fault::AnalysisFailed) => true,
            _ => self.context.camera.is_hung(),
        };
        HealthSnapshot { health, is_stuck, test_alert_id: self.test_alert_id }
    }

    fn derive_health(&self, now: MonotonicTime, pose: &CameraPose) -> Health {
        let dropped_frame_count = self.context.camera.dropped_frame_count();
        let stall_timeout_s = self.context.config.camera.stall_timeout_s;
        let write_results = self.write_health.as_ref().map(|receiver| *receiver.borrow());
        let have_writes_succeeded = write_results.is_none_or(|results| results.are_records_ok && results.are_images_ok);
        let is_disk_writable = self.disk.as_ref().is_none_or(|disk| disk.is_writable);
        Health {
            vision_state: self.vision.derive_state(now, dropped_frame_count, stall_timeout_s),
            has_position: pose.fix.is_some(),
            is_saving: have_writes_succeeded && is_disk_writable,
            model_fault: match &self.model {
                Some(Ok(model)) if model.fallback_reason.is_some() => Some(Fault::FallbackModel),
                Some(Ok(model)) if model.self_test.is_err() => Some(Fault::SelfTestFailed),
                _ => None,
            },
        }
    }

    fn build_status(&self, now: MonotonicTime) -> DaemonStatus {
        let pose = self.context.lock_vehicle().interpolate_pose(now);
        DaemonStatus {
            uptime_s: now.0,
            config_digest: self.config_digest.clone(),
            faults: self.list_faults(now, &pose),
            defect_count: self.radio.defect_count,
            model: self.model.clone(),
            frames: self.build_frame_status(now, &pose),
            telemetry: self.build_telemetry_status(now, &pose),
            radio: self.build_radio_state(),
            network: self.network.clone(),
            disk: self.disk.clone().unwrap_or_default(),
            ..DaemonStatus::default()
        }
    }

    fn list_faults(&self, now: MonotonicTime, pose: &CameraPose) -> Vec<Fault> {
        let mut health = self.derive_health(now, pose);
        if self.is_shutting_down {
            health.vision_state = Err(Fault::Stopped);
        }
        let mut faults: Vec<_> = health.faults().collect();
        if self.radio.is_unacknowledged {
            faults.push(Fault::Unacknowledged);
        }
        faults
    }

    fn build_frame_status(&self, now: MonotonicTime, pose: &CameraPose) -> FrameStatus {
        let camera_config = &self.context.config.camera;
        FrameStatus {
            camera_fault: self.context.camera.lock_fault().clone(),
            input_fps: self.frame_metrics.input_fps(),
            analysed_fps: self.frame_metrics.analysed_fps(now),
            analysed_count: self.frame_metrics.analysed_count(),
            dropped_count: self.context.camera.dropped_frame_count(),
            latency_ms: self.frame_metrics.compute_stage_latencies_ms(),
            has_intrinsics: match pose.zoom {
                Zoom::NotReported => camera_config.horizontal_fov_deg.is_some() || camera_config.calibration.is_some(),
                zoom => zoom != Zoom::Unknown,
            },
        }
    }

    fn build_telemetry_status(&self, now: MonotonicTime, pose: &CameraPose) -> TelemetryStatus {
        let vehicle = self.context.lock_vehicle();
        let is_connected = vehicle.last_message_age_s(now).is_some_and(|age_s| age_s < AUTOPILOT_TIMEOUT_S);
        let system_id = vehicle.autopilot_ids().map(|(system_id, _)| system_id);
        TelemetryStatus {
            autopilot_system_id: if is_connected { system_id } else { None },
            attitude_hz: vehicle.message_rate_hz(now, ATTITUDE_DATA::ID),
            position_hz: vehicle.message_rate_hz(now, GLOBAL_POSITION_INT_DATA::ID),
            has_fix: pose.fix.is_some(),
            has_gimbal: vehicle.has_gimbal(),
            has_orientation: pose.orientation.is_some(),
        }
    }

    fn build_radio_state(&self) -> RadioStatus {
        // The acknowledgement of an earlier test alert does not count for the latest one.
        let is_latest_test = self.radio.test_alert_id == self.test_alert_id;
        RadioStatus {
            is_test_acknowledged: is_latest_test && self.radio.state.is_test_acknowledged,
            ..self.radio.state.clone()
        }
    }
}

/// A timer that first fires after `period`, and does not catch up on missed ticks.
fn create_timer(period: Duration) -> Interval {
    let mut timer = interval_at(Instant::now() + period, period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

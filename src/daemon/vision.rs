//! The daemon's inspection thread: loads the model, passes each frame with its pose to the inspection runner, and
//! reports the outcome to the health monitor.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;
use tracing::warn;

use super::context::DaemonContext;
use super::health::{FrameReport, FrameTimes, HealthEvent, HealthHandle, VisionSample};
use super::load_model_with_fallback;
use crate::camera::{FileSource, FrameIterator, LiveCamera, Source};
use crate::detect::{ExecutionMode, InputKind, Model};
use crate::link::VisionState;
use crate::pipeline::{
    ActionExecutor, DetectedFrame, DetectionMode, InspectionRunner, PoseOrigin, classify_files, spawn_detection_workers,
};
use crate::types::Fault;

/// Pending results are saved after this long without a frame, because none may arrive before the power is cut.
const IDLE_FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
/// If playback of a file lags by more than this, its timestamps are shifted to the present.
const MAX_PLAYBACK_LAG_S: f64 = 1.0;

struct InspectionLoop<'a> {
    context: &'a DaemonContext,
    health: &'a HealthHandle,
    runner: InspectionRunner,
    provider_name: &'static str,
    is_live: bool,
    analysed_count: u64,
}

/// Spawns the thread, and returns a channel for its result.
///
/// An error in one frame does not end inspection. For files, the last such error becomes the thread's result.
pub fn spawn_inspection_thread(
    context: &DaemonContext,
    health: &HealthHandle,
    source: Source,
    execution_mode: ExecutionMode,
    executor: ActionExecutor,
) -> Result<oneshot::Receiver<Result<()>>> {
    let (result_sender, result_receiver) = oneshot::channel();
    let context = context.clone();
    let health = health.clone();
    thread::Builder::new().name("inspect".into()).spawn(move || {
        let result = run_inspection(&context, &health, source, execution_mode, executor);
        result_sender.send(result).ok();
    })?;
    Ok(result_receiver)
}

fn run_inspection(
    context: &DaemonContext,
    health: &HealthHandle,
    source: Source,
    execution_mode: ExecutionMode,
    executor: ActionExecutor,
) -> Result<()> {
    let config = &context.config;
    let is_live = matches!(source, Source::Live(_));
    let input_kind = match &source {
        Source::Live(_) => InputKind::Video,
        Source::Files(paths) => classify_files(paths),
    };
    // The source is opened first, so that the camera connects while the model loads.
    let frames = open_source(context, health, source)?;
    let loaded = load_model_with_fallback(config, execution_mode, input_kind).and_then(|(model, state)| {
        let runner = InspectionRunner::new(&model, config, PoseOrigin::Autopilot, executor)?;
        Ok((model, state, runner))
    });
    let (model, model_state, runner) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            health.send_blocking(HealthEvent::ModelLoaded(Err(format!("{error:#}"))));
            return Err(error);
        }
    };
    health.send_blocking(HealthEvent::ModelLoaded(Ok(model_state)));
    // Loading is over, and no frame has been analysed yet.
    health.send_blocking(HealthEvent::VisionSampled(VisionSample::new(context, Err(Fault::NoCamera))));

    let inspection_loop =
        InspectionLoop { context, health, runner, provider_name: model.provider.name(), is_live, analysed_count: 0 };
    inspection_loop.run(frames, model)
}

fn open_source(context: &DaemonContext, health: &HealthHandle, source: Source) -> Result<FrameIterator> {
    let stream = match source {
        Source::Live(stream) => stream,
        Source::Files(paths) => return Ok(throttle_to_real_time(FileSource::new(paths), context)),
    };
    match LiveCamera::start(stream, &context.config.camera, context.clock, context.camera.clone()) {
        Ok(camera) => Ok(Box::new(camera)),
        Err(error) => {
            *context.camera.lock_fault() = Some(format!("{error:#}"));
            let model_error = "not loaded, since the camera's pipeline cannot be built";
            health.send_blocking(HealthEvent::ModelLoaded(Err(model_error.into())));
            Err(error)
        }
    }
}

impl InspectionLoop<'_> {
    fn run(mut self, frames: FrameIterator, model: Model) -> Result<()> {
        let mut last_error: Option<anyhow::Error> = None;
        let mut detected_frames = spawn_detection_workers(frames, model, DetectionMode::Tracking)?;
        loop {
            if !detected_frames.wait_ready(IDLE_FLUSH_TIMEOUT)
                && let Err(error) = self.runner.flush()
            {
                warn!("{error:#}");
            }
            let Some(detection_result) = detected_frames.next() else { break };
            match detection_result.and_then(|detected| self.process_frame(detected)) {
                Ok(vision_state) => self.report_vision_state(vision_state),
                Err(error) => {
                    self.report_vision_state(Err(Fault::AnalysisFailed));
                    let is_repeated = last_error.as_ref().is_some_and(|last| last.to_string() == error.to_string());
                    if !is_repeated {
                        warn!("{error:#}");
                    }
                    last_error = Some(error);
                }
            }
        }
        self.runner.finish()?;
        match last_error {
            Some(error) if !self.is_live => Err(error),
            _ => Ok(()),
        }
    }

    fn process_frame(&mut self, detected: DetectedFrame) -> Result<VisionState> {
        let config = &self.context.config;
        let started_at = self.context.clock.now();
        let captured_at = detected.frame.captured_at;
        let decoded_at = detected.frame.decoded_at;
        let full_frame_pass_s = detected.full_frame_pass_s;

        let vehicle = self.context.lock_vehicle();
        let pose = vehicle.interpolate_pose(captured_at);
        let autopilot_system_id = vehicle.autopilot_ids().map(|(system_id, _)| system_id);
        drop(vehicle);
        self.runner.executor.drone_id = autopilot_system_id.or(config.mavlink.system_id);
        let video_fault = self.runner.process_frame(detected, pose)?;

        let completed_at = self.context.clock.now();
        let camera_delay_s = if self.is_live { config.camera.delay_s.unwrap_or(0.0) } else { 0.0 };
        let times = FrameTimes {
            full_frame_pass_s,
            inspection_s: completed_at - started_at,
            since_decoded_s: decoded_at.elapsed().as_secs_f64(),
            total_s: completed_at - captured_at - camera_delay_s,
        };
        self.analysed_count += 1;
        let report = FrameReport { completed_at, analysed_count: self.analysed_count, times };
        self.health.send_or_drop(HealthEvent::FrameAnalysed(report));
        Ok(match video_fault {
            Some(fault) => Err(fault),
            None => Ok(self.provider_name),
        })
    }

    fn report_vision_state(&self, state: VisionState) {
        self.health.send_or_drop(HealthEvent::VisionSampled(VisionSample::new(self.context, state)));
    }
}

/// Yields the frames of `source` no faster than they were recorded, with timestamps on the daemon's clock. Playback
/// starts when the first frame is requested.
fn throttle_to_real_time(source: FileSource, context: &DaemonContext) -> FrameIterator {
    let camera = context.camera.clone();
    let clock = context.clock;
    let mut playback_start = None;
    Box::new(source.take_while(move |_| !camera.is_stopped()).map(move |frame| {
        let mut frame = frame?;
        let now = clock.now();
        let start = *playback_start.get_or_insert(now);
        frame.captured_at = start + frame.captured_at.0;
        thread::sleep(Duration::from_secs_f64((frame.captured_at - now).max(0.0)));
        frame.decoded_at = Instant::now();
        // Old poses are not kept, so a late frame gets the current time and with it the current pose.
        let lag_s = now - frame.captured_at;
        if lag_s > MAX_PLAYBACK_LAG_S {
            playback_start = Some(start + lag_s);
            frame.captured_at = now;
        }
        Ok(frame)
    }))
}

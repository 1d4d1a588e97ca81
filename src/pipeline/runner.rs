//! Drives the inspection engine: passes it each frame and its tiled pass result, and executes the resulting actions.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use tracing::info;

use super::blank_frames::BlankFrameFilter;
use super::event_writer::EventWriter;
use super::evidence::EvidenceFrame;
use super::inspection_config::load_inspection_config;
use super::observation_builder::ObservationBuilder;
use super::source_identity::SourceIdentifier;
use super::surroundings::SurroundingsProvider;
use super::tile_stage::TileStage;
use super::{ActionExecutor, DetectedFrame, require_defect_classes};
use crate::camera::Frame;
use crate::config::Config;
use crate::detect::{ExecutionMode, Model};
use crate::formats::read::towers::load_towers;
use crate::inspect::{Event, FramePlan, InspectionEngine};
use crate::report::ReportOptions;
use crate::types::{CameraPose, Classes, Detection, Fault};

/// How many later frames of a file are planned while one frame's tiled pass runs. It does not depend on the number of
/// cores, so that a replay produces the same actions on any machine.
const MAX_PENDING_FRAMES: usize = 2;
/// A still image is large, and has enough tiles to keep a worker busy.
const MAX_PENDING_STILL_IMAGES: usize = 1;

/// Where the poses of a file's frames come from.
#[derive(Clone, Copy, PartialEq)]
pub enum PoseOrigin {
    /// They were recorded with the file, so the same file gives the same records again.
    Recording,
    /// They are the aircraft's current poses. The same file may be played at another tower, whose records must not
    /// replace the earlier ones.
    Autopilot,
}

pub struct InspectionRunner {
    engine: InspectionEngine,
    pub executor: ActionExecutor,
    /// The number of frozen, black and overexposed frames so far.
    pub blank_frame_count: u64,
    classes: Classes,
    event_writer: EventWriter,
    observation_builder: ObservationBuilder,
    surroundings: SurroundingsProvider,
    tile_stage: TileStage,
    /// Oldest first.
    pending_frames: VecDeque<PendingFrame>,
    /// 0 for a live camera, each of whose frames is completed before the next begins.
    max_pending_frames: usize,
}

/// A frame that the engine has begun and not yet completed.
struct PendingFrame {
    frame: Frame,
    plan: FramePlan,
}

impl InspectionRunner {
    pub fn new(model: &Model, config: &Config, pose_origin: PoseOrigin, mut executor: ActionExecutor) -> Result<Self> {
        let last_finding_number = executor.iter_stored_findings().map(|finding| finding.number).max().unwrap_or(0);
        let inspection_config = load_inspection_config(model, config, last_finding_number)?;
        let towers = load_towers(&config.line)?;
        let defect_class_names = require_defect_classes(&model.classes, config)?;
        info!("reporting these classes as defects: {defect_class_names}");
        let surroundings =
            SurroundingsProvider::new(towers.clone(), executor.get_stored_records(), config.camera.max_range_m);
        executor.start_tower_monitor(ReportOptions::new(config, towers));
        let is_live = model.execution_mode == ExecutionMode::Latency;
        let observation_builder = ObservationBuilder::new(
            SourceIdentifier::new(pose_origin),
            BlankFrameFilter::new(model.classes.clone(), is_live.then_some(config.camera.stall_timeout_s)),
        );
        let tile_stage = TileStage::spawn(model, MAX_PENDING_FRAMES + 1)?;
        let event_writer = EventWriter::spawn(&config.store.data_dir, inspection_config.clone(), model.execution_mode);
        Ok(Self {
            engine: InspectionEngine::new(inspection_config),
            executor,
            blank_frame_count: 0,
            classes: model.classes.clone(),
            event_writer,
            observation_builder,
            surroundings,
            tile_stage,
            pending_frames: VecDeque::new(),
            max_pending_frames: if is_live { 0 } else { MAX_PENDING_FRAMES },
        })
    }

    /// Begins `detected_frame`, submits its tiles, and completes the oldest frames that exceed the pending limit.
    /// Returns the video fault that the frame shows, if any.
    pub fn process_frame(
        &mut self,
        detected_frame: DetectedFrame,
        telemetry_pose: CameraPose,
    ) -> Result<Option<Fault>> {
        let (frame, observation, video_fault) =
            self.observation_builder.build_observation(detected_frame, telemetry_pose, &self.surroundings.towers)?;
        if let Some(surroundings) = self.surroundings.take_surroundings(&observation) {
            self.event_writer.append_event(Event::Surroundings(surroundings.clone()));
            self.engine.add_surroundings(surroundings);
        }
        self.blank_frame_count += u64::from(observation.is_blank);
        self.event_writer.append_event(Event::Frame(Box::new(observation.clone())));
        let plan = self.engine.begin_frame(observation);
        if !plan.tiles.is_empty() {
            self.tile_stage.submit_tiles(frame.image.clone(), plan.tiles.clone());
        }
        let max_pending_count = if frame.still_path.is_some() {
            self.max_pending_frames.min(MAX_PENDING_STILL_IMAGES)
        } else {
            self.max_pending_frames
        };
        self.pending_frames.push_back(PendingFrame { frame, plan });
        self.drain_pending(max_pending_count)?;
        Ok(video_fault)
    }

    /// Completes all pending frames and flushes the engine, so that no alert or tower result waits for a frame that
    /// may never arrive.
    pub fn flush(&mut self) -> Result<()> {
        let drain_result = self.drain_pending(0);
        self.event_writer.append_event(Event::Pause);
        self.executor.execute_actions(self.engine.flush(), || None);
        drain_result
    }

    /// Flushes, and waits until all events, records and evidence images are on disk.
    pub fn finish(mut self) -> Result<()> {
        let flush_result = self.flush();
        self.event_writer.finish();
        let save_result = self.executor.finish();
        flush_result.and(save_result)
    }

    /// Completes the oldest frames until at most `max_pending_count` are pending.
    fn drain_pending(&mut self, max_pending_count: usize) -> Result<()> {
        while self.pending_frames.len() > max_pending_count
            && let Some(pending_frame) = self.pending_frames.pop_front()
        {
            self.complete_frame(&pending_frame)?;
        }
        Ok(())
    }

    fn complete_frame(&mut self, pending_frame: &PendingFrame) -> Result<()> {
        let tile_detections = self.receive_tile_detections(pending_frame)?;
        let PendingFrame { frame, plan } = pending_frame;
        if !plan.frame.is_blank {
            self.observation_builder.blank_frame_filter.record_tile_detections(&tile_detections);
        }
        let actions = self.engine.complete_frame(plan, &tile_detections);
        let create_evidence_frame = || {
            let all_detections = [&plan.frame.detections[..], &tile_detections].concat();
            Some(EvidenceFrame::new(frame.image.clone(), plan.frame.pose.utc, &all_detections, &self.classes))
        };
        self.executor.execute_actions(actions, create_evidence_frame);
        self.event_writer.append_event(Event::TiledPass(tile_detections));
        Ok(())
    }

    /// Waits for the frame's tiled pass, if it has tiles. A failure is recorded in the event log.
    fn receive_tile_detections(&mut self, PendingFrame { frame, plan }: &PendingFrame) -> Result<Vec<Detection>> {
        if plan.tiles.is_empty() {
            return Ok(Vec::new());
        }
        let result = self.tile_stage.receive_detections();
        if result.is_err() {
            self.event_writer.append_event(Event::TiledPassFailed);
        }
        result.with_context(|| format!("cannot analyse {}", frame.source_name))
    }
}

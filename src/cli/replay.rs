//! `pylonwatch replay`: runs the inspection on recorded images, videos or an event log, and stores the findings.

mod summary;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::ProgressBar;
use tracing::warn;
use uuid::Uuid;

use super::batch::BatchRunner;
use super::command::Command;
use super::flags::{DataDirFlag, InspectionFlag, ModelFlags, TowersFlag, apply_flag};
use super::help::format_examples;
use crate::camera::Source;
use crate::config::Config;
use crate::detect::ExecutionMode;
use crate::inspect::{Action, FramePlan};
use crate::link::StatusText;
use crate::pipeline::{
    ActionExecutor, Announcement, DetectionMode, EventReplay, InspectionRunner, PoseOrigin, RecordedPoseSource,
};
use crate::report::ReportOptions;
use crate::store::Store;
use crate::types::{CameraPose, STORE_FILE};
use summary::ReplaySummary;

/// Inspect every frame of a recording as fast as possible, and store the findings
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch replay images/ --towers line.csv --data-dir job",
    "pylonwatch replay flight.mp4 --telemetry flight.tlog --towers line.csv",
]))]
pub struct ReplayArgs {
    /// A video, an image, a directory of them, or an event log from events/ in a data directory
    input: PathBuf,
    /// Telemetry log (.tlog or DJI .SRT) with the video's camera poses [default: the .SRT file beside each video]
    #[arg(long, value_name = "FILE")]
    telemetry: Option<PathBuf>,
    /// Time from the start of the telemetry log to the start of the video [default: estimated from image motion]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    video_start: Option<f64>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    towers: TowersFlag,
    #[command(flatten)]
    inspection: InspectionFlag,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for ReplayArgs {
    const WRITES_RECORDS: bool = true;

    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.replay.telemetry, &self.telemetry);
        apply_flag(&mut config.replay.video_start_s, &self.video_start);
        self.model.override_config(config);
        self.towers.override_config(config);
        self.inspection.override_config(config);
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        replay_input(&config, &self.input, |_pose, _alert_count| {})?;
        Ok(())
    }
}

/// A replay whose results have been stored.
struct CompletedReplay {
    started_at: Instant,
    frame_count: u64,
    blank_frame_count: u64,
    /// The findings that were in the store before the replay.
    stored_finding_ids: HashSet<Uuid>,
    /// Whether the towers came from `line.towers`.
    has_tower_list: bool,
    /// An error if reading the input failed, possibly after some frames were inspected.
    read_result: Result<()>,
}

/// Inspects `input`, prints the pilot notifications and a summary, and returns all actions of the inspection engine.
///
/// For each image or video frame, `on_progress` receives the camera pose and the number of alerts so far.
pub fn replay_input(
    config: &Config,
    input: &Path,
    mut on_progress: impl FnMut(&CameraPose, u32),
) -> Result<Vec<Action>> {
    let (sender, receiver) = mpsc::channel();
    let mut announcements = Vec::new();
    let replay = if EventReplay::is_event_log(input) {
        replay_event_log(config, input, sender)?
    } else {
        let mut alert_count = 0;
        replay_media(config, input, sender, |pose| {
            for announcement in receiver.try_iter() {
                if matches!(announcement, Announcement::Action(Action::SaveFinding { alert: Some(_), .. })) {
                    alert_count += 1;
                }
                announcements.push(announcement);
            }
            on_progress(pose, alert_count);
        })?
    };
    announcements.extend(receiver);

    if replay.frame_count > 0 {
        ReplaySummary::new(&announcements, &replay.stored_finding_ids).print(config, &replay)?;
    }
    replay.read_result?;
    let into_action = |announcement| match announcement {
        Announcement::Action(action) => Some(action),
        Announcement::Tower { .. } => None,
    };
    Ok(announcements.into_iter().filter_map(into_action).collect())
}

/// Runs detection and inspection on the images and videos in `input`. Calls `on_pose` before each frame is inspected.
fn replay_media(
    config: &Config,
    input: &Path,
    sender: Sender<Announcement>,
    mut on_pose: impl FnMut(&CameraPose),
) -> Result<CompletedReplay> {
    let files = Source::list_media_files(input)?;
    let mut pose_source = RecordedPoseSource::open(&files, config)?;
    let batch = BatchRunner::new(files, DetectionMode::Tracking);
    let model = batch.load_model(config)?;
    let executor = spawn_executor(config, sender, batch.progress_bar.clone())?;
    let stored_finding_ids = executor.iter_stored_findings().map(|finding| finding.id).collect();
    let mut inspection = InspectionRunner::new(&model, config, PoseOrigin::Recording, executor)?;

    let started_at = Instant::now();
    let mut frame_count = 0;
    let read_result = batch.run(model, |detected_frame| {
        frame_count += 1;
        let pose = pose_source.read_frame_pose(&detected_frame.frame);
        on_pose(&pose);
        inspection.process_frame(detected_frame, pose)?;
        Ok(())
    });
    let blank_frame_count = inspection.blank_frame_count;
    inspection.finish()?;
    let has_tower_list = config.line.towers.is_some();
    Ok(CompletedReplay { started_at, frame_count, blank_frame_count, stored_finding_ids, has_tower_list, read_result })
}

/// Runs the inspection engine on the detections and poses in the event log at `path`. No model is loaded.
fn replay_event_log(config: &Config, path: &Path, sender: Sender<Announcement>) -> Result<CompletedReplay> {
    let started_at = Instant::now();
    let event_replay = open_event_log(config, path)?;
    // The recorded flight's findings may be merged into these.
    let earlier_findings = event_replay.read_earlier_findings()?;
    Store::create(&config.store.data_dir)?.ingest_findings(earlier_findings.iter().collect())?;

    let mut executor = spawn_executor(config, sender, ProgressBar::hidden())?;
    let stored_finding_ids = executor.iter_stored_findings().map(|finding| finding.id).collect();
    // The observations name their towers, so no list is needed.
    let strings_per_tower = event_replay.config.survey_config.strings_per_tower;
    executor.start_tower_monitor(ReportOptions { strings_per_tower, ..ReportOptions::default() });
    let mut frame_count = 0;
    let mut blank_frame_count = 0;
    let count_frame = |plan: &FramePlan| {
        frame_count += 1;
        blank_frame_count += u64::from(plan.frame.is_blank);
    };
    // An event log contains no images, so there is no evidence frame.
    let read_result = event_replay.replay_events(count_frame, |action| executor.execute_actions([action], || None));
    executor.finish()?;
    let has_tower_list = false;
    Ok(CompletedReplay { started_at, frame_count, blank_frame_count, stored_finding_ids, has_tower_list, read_result })
}

/// The log's own settings take precedence over `config`, which supplies only those that format 1 lacks.
fn open_event_log(config: &Config, path: &Path) -> Result<EventReplay> {
    let mut event_replay = EventReplay::open(path)?;
    if event_replay.format_version == 1 {
        let data_dir = &config.store.data_dir;
        ensure!(
            !data_dir.join(STORE_FILE).exists(),
            "{} already contains {STORE_FILE}, whose findings an event log of format 1 could overwrite with different \
             ones; give a new --data-dir",
            data_dir.display()
        );
        event_replay.config.inspection = config.inspection.name.clone();
        event_replay.config.survey_config.strings_per_tower = config.line.strings_per_tower;
    }
    if config.inspection.name.is_some() && config.inspection.name != event_replay.config.inspection {
        warn!("--inspection is ignored: an event log is replayed into the inspection that it was recorded in");
    }
    if config.line.towers.is_some() {
        warn!(
            "--towers is ignored: an event log holds its own towers; give the list to `coverage`, `export` or `ground`"
        );
    }
    Ok(event_replay)
}

/// Starts the executor that stores the actions. It prints their pilot notifications, and forwards its announcements
/// to `sender`.
fn spawn_executor(config: &Config, sender: Sender<Announcement>, progress_bar: ProgressBar) -> Result<ActionExecutor> {
    ActionExecutor::spawn(&config.store.data_dir, ExecutionMode::Throughput, move |announcement| {
        if let Some(notification) = announcement.to_pilot_notification() {
            let status_text = StatusText::from_notification(&notification);
            progress_bar.suspend(|| writeln!(io::stdout(), "{}", status_text.line)).ok();
        }
        sender.send(announcement).ok();
    })
}

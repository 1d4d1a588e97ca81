//! Provides the camera pose of each replayed frame from a telemetry log or from DJI subtitles.

use std::iter::Peekable;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use tracing::{info, warn};

use super::time_sync::estimate_video_start_s;
use crate::camera::{FileSource, Frame};
use crate::config::Config;
use crate::formats::read::dji_srt::Subtitles;
use crate::formats::read::tlog::Tlog;
use crate::types::{CameraPose, MonotonicTime};
use crate::vehicle::VehicleState;

/// A telemetry log is read this far past each frame, so that there is a later sample to interpolate towards.
const LOOKAHEAD_S: f64 = 1.0;
/// The longest telemetry log that is searched for the video's start: one day.
const MAX_SEARCH_DURATION_S: f64 = 86_400.0;

pub struct RecordedPoseSource {
    log: PoseLog,
    /// Whether each video's poses come from the subtitle file beside it, because `--telemetry` was not given.
    uses_sidecar_files: bool,
    /// Added to a frame's capture time to get the time in `log`.
    offset_s: f64,
}

impl RecordedPoseSource {
    /// Opens the log that `--telemetry` names, if any, for the replay of `files`.
    pub fn open(files: &[PathBuf], config: &Config) -> Result<Self> {
        let configured_start_s = config.replay.video_start_s;
        let Some(log_path) = &config.replay.telemetry else {
            ensure!(
                configured_start_s.is_none(),
                "--video-start requires --telemetry; name the log, or leave out --video-start"
            );
            return Ok(Self { log: PoseLog::None, uses_sidecar_files: true, offset_s: 0.0 });
        };
        ensure!(
            matches!(files, [file] if FileSource::is_video(file)),
            "--telemetry requires a single video as input; leave it out for still images and DJI videos, which have \
             their own poses"
        );
        if log_path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("srt")) {
            let log = PoseLog::Subtitles(Subtitles::read(log_path)?);
            return Ok(Self { log, uses_sidecar_files: false, offset_s: configured_start_s.unwrap_or(0.0) });
        }
        let offset_s = match configured_start_s {
            Some(start_s) => start_s,
            None => find_video_start_s(files, log_path, config)?,
        };
        let log = PoseLog::Tlog(Box::new(TlogPlayer::open(log_path, config)?));
        Ok(Self { log, uses_sidecar_files: false, offset_s })
    }

    /// Frames must be passed in order.
    pub fn read_frame_pose(&mut self, frame: &Frame) -> CameraPose {
        if self.uses_sidecar_files && frame.index == 0 {
            self.offset_s = -frame.captured_at.0;
            self.log = open_sidecar_log(frame);
        }
        let log_time = frame.captured_at + self.offset_s;
        match &mut self.log {
            PoseLog::None => CameraPose::default(),
            PoseLog::Subtitles(subtitles) => subtitles.interpolate_pose(log_time),
            PoseLog::Tlog(player) => player.interpolate_pose(log_time),
        }
    }
}

enum PoseLog {
    None,
    Tlog(Box<TlogPlayer>),
    Subtitles(Subtitles),
}

/// Feeds a MAVLink telemetry log to a [`VehicleState`], as a live connection would.
struct TlogPlayer {
    records: Peekable<Tlog>,
    vehicle: VehicleState,
}

impl TlogPlayer {
    fn open(path: &Path, config: &Config) -> Result<Self> {
        Ok(Self { records: Tlog::read(path)?.peekable(), vehicle: VehicleState::new(config) })
    }

    /// `time` must not decrease from one call to the next.
    fn interpolate_pose(&mut self, time: MonotonicTime) -> CameraPose {
        while let Some(record) = self.records.next_if(|record| record.time <= time + LOOKAHEAD_S) {
            self.vehicle.handle_message(record.time, &record.header, &record.message);
        }
        self.vehicle.interpolate_pose(time)
    }
}

/// Reads the subtitle file beside the video of `first_frame`. An unreadable one is logged and ignored.
fn open_sidecar_log(first_frame: &Frame) -> PoseLog {
    if first_frame.still_path.is_some() {
        return PoseLog::None;
    }
    let Some(path) = Subtitles::find_sidecar_file(Path::new(&*first_frame.source_name)) else { return PoseLog::None };
    info!("taking positions from {}", path.display());
    match Subtitles::read(&path) {
        Ok(subtitles) => PoseLog::Subtitles(subtitles),
        Err(error) => {
            warn!("{error:#}");
            PoseLog::None
        }
    }
}

/// Estimates the time in the telemetry log at which the video starts.
fn find_video_start_s(video_files: &[PathBuf], log_path: &Path, config: &Config) -> Result<f64> {
    let mut player = TlogPlayer::open(log_path, config)?;
    let log_duration_s = Tlog::read(log_path)?.last().map_or(0.0, |record| record.time.0);
    ensure!(
        log_duration_s <= MAX_SEARCH_DURATION_S,
        "{} spans {log_duration_s:.0} s, over the search limit of {MAX_SEARCH_DURATION_S} s; give --video-start",
        log_path.display()
    );
    let get_orientation = |time| Some(player.interpolate_pose(time).orientation?.ned_from_camera);
    let start_s = estimate_video_start_s(FileSource::new(video_files.to_vec()), log_duration_s, get_orientation)
        .map_err(|error| anyhow!("cannot align the video with the log: {error:#}; give --video-start"))?;
    info!("by its motion, the video starts {start_s:.2} s into the log");
    Ok(start_s)
}

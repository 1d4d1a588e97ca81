//! Replays an event log through the inspection engine, which reproduces the recorded run's actions.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::event_format::{
    EventLogHeader, FORMAT_VERSION, MAX_LOG_BYTES, OLDEST_FORMAT_VERSION, has_event_log_extension,
};
use crate::inspect::{Action, Event, FramePlan, InspectionConfig, InspectionEngine};
use crate::system::limited_read::open_limited;
use crate::types::{Detection, EVENTS_DIRECTORY, Finding, Size, Tiling};

const SURROUNDINGS_LINE_PREFIX: &[u8] = br#"{"surroundings""#;
// Values beyond these bounds occur only in a corrupt log.
const MIN_TILE_SIDE_PX: u32 = 32;
const MIN_TRAINED_THICKNESS_PX: f32 = 1.0;
const MAX_COORDINATE_PX: f32 = 1e5;

pub struct EventReplay {
    /// The configuration from the log's header.
    pub config: InspectionConfig,
    pub format_version: u32,
    path: PathBuf,
    /// Positioned after the header.
    reader: BufReader<File>,
}

impl EventReplay {
    /// Checks only the file extension.
    pub fn is_event_log(path: &Path) -> bool {
        has_event_log_extension(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::read_header(path).with_context(|| format!("cannot replay {}", path.display()))
    }

    fn read_header(path: &Path) -> Result<Self> {
        let mut reader = BufReader::new(open_limited(path, MAX_LOG_BYTES >> 20)?);
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line)?;
        let header: EventLogHeader<serde_json::Value> = serde_json::from_slice(&line).ok().with_context(|| {
            format!("line 1 is not an event log header; give a file from {EVENTS_DIRECTORY}/ in a data directory")
        })?;
        ensure!(
            (OLDEST_FORMAT_VERSION..=FORMAT_VERSION).contains(&header.format_version),
            "unsupported event log format {}, expected {OLDEST_FORMAT_VERSION} to {FORMAT_VERSION}; \
             upgrade pylonwatch",
            header.format_version
        );
        let config: InspectionConfig = serde_json::from_value(header.config)?;
        if let Some(tiling) = &config.detector_info.tiling {
            validate_tiling(tiling).context("invalid event log header")?;
        }
        Ok(Self { config, format_version: header.format_version, path: path.to_owned(), reader })
    }

    /// Returns the findings of earlier flights that the log holds. Invalid lines are left to [`Self::replay_events`].
    pub fn read_earlier_findings(&self) -> Result<Vec<Finding>> {
        let Self { config, reader, .. } = Self::open(&self.path)?;
        let mut findings = config.history.findings;
        for line in reader.split(b'\n') {
            let line = line.with_context(|| format!("cannot read {}", self.path.display()))?;
            if line.starts_with(SURROUNDINGS_LINE_PREFIX)
                && let Ok(Event::Surroundings(surroundings)) = serde_json::from_slice(&line)
            {
                findings.extend(surroundings.history.findings);
            }
        }
        Ok(findings)
    }

    /// Calls `on_plan` for each frame and `on_action` for each action of the engine. Ignores a last line without a
    /// newline, which a power failure has truncated.
    pub fn replay_events(
        mut self,
        mut on_plan: impl FnMut(&FramePlan),
        mut on_action: impl FnMut(Action),
    ) -> Result<()> {
        let mut state = ReplayState::new(self.config);
        let mut line = Vec::new();
        // Line 1 is the header.
        for line_number in 2.. {
            line.clear();
            self.reader.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            let actions = state
                .apply_event(&line, &mut on_plan)
                .with_context(|| format!("cannot replay {}, line {line_number}", self.path.display()))?;
            for action in actions {
                on_action(action);
            }
        }
        for action in state.engine.flush() {
            on_action(action);
        }
        Ok(())
    }
}

struct ReplayState {
    class_count: usize,
    engine: InspectionEngine,
    /// The frames whose tiled pass result has not been read yet, oldest first.
    pending_plans: VecDeque<FramePlan>,
}

impl ReplayState {
    fn new(config: InspectionConfig) -> Self {
        Self {
            class_count: config.detector_info.classes.len(),
            engine: InspectionEngine::new(config),
            pending_plans: VecDeque::new(),
        }
    }

    /// Parses `line` as an event, passes it to the engine, and returns the resulting actions.
    fn apply_event(&mut self, line: &[u8], on_plan: &mut impl FnMut(&FramePlan)) -> Result<Vec<Action>> {
        match serde_json::from_slice(line)? {
            Event::Frame(observation) => {
                validate_detections(&observation.detections, self.class_count)?;
                let plan = self.engine.begin_frame(*observation);
                on_plan(&plan);
                self.pending_plans.push_back(plan);
                Ok(Vec::new())
            }
            Event::TiledPass(tile_detections) => {
                validate_detections(&tile_detections, self.class_count)?;
                let plan = self.pending_plans.pop_front().context("`close_look` event without a pending frame")?;
                Ok(self.engine.complete_frame(&plan, &tile_detections))
            }
            Event::TiledPassFailed => {
                self.pending_plans.pop_front();
                Ok(Vec::new())
            }
            Event::Surroundings(surroundings) => {
                self.engine.add_surroundings(surroundings);
                Ok(Vec::new())
            }
            Event::Pause => Ok(self.engine.flush()),
        }
    }
}

/// The errors name the fields by their keys in the log.
fn validate_tiling(tiling: &Tiling) -> Result<()> {
    let Size { width, height } = tiling.input_size;
    ensure!(
        width.min(height) >= MIN_TILE_SIDE_PX,
        "tiling.input is {width}x{height}, expected at least {MIN_TILE_SIDE_PX}x{MIN_TILE_SIDE_PX}"
    );
    ensure!(
        tiling.trained_thickness_px >= MIN_TRAINED_THICKNESS_PX,
        "tiling.trained_thickness is {}, expected at least {MIN_TRAINED_THICKNESS_PX}",
        tiling.trained_thickness_px
    );
    if let Some(string_aspect) = tiling.string_aspect {
        let range = Tiling::STRING_ASPECT_RANGE;
        ensure!(
            range.contains(&string_aspect),
            "tiling.string_aspect is {string_aspect}, expected {} to {}",
            range.start(),
            range.end()
        );
    }
    Ok(())
}

fn validate_detections(detections: &[Detection], class_count: usize) -> Result<()> {
    for detection in detections {
        ensure!(
            detection.class < class_count,
            "invalid detection: class is {}, expected less than {class_count}",
            detection.class
        );
        let coordinates = detection.bbox.to_ltrb();
        ensure!(
            coordinates.iter().all(|coordinate| coordinate.abs() < MAX_COORDINATE_PX),
            "invalid detection: bounding box is {coordinates:?}, expected magnitudes below {MAX_COORDINATE_PX} px"
        );
    }
    Ok(())
}

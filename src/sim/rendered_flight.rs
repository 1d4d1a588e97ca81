//! Writes one simulated flight to a directory: video, telemetry log, tower list, configuration and ground truth.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::autopilot::{Autopilot, START_UNIX_S, TelemetryMessage, build_mavlink_header};
use super::camera_config::format_camera_config;
use super::evaluation::FlightEvaluation;
use super::ground_truth_matcher::GroundTruthMatcher;
use super::noise::NoiseGenerator;
use super::render::{BackgroundRenderer, Scene};
use super::world::{Flight, WORLD_ORIGIN, World};
use crate::config::{OptionalInput, Simulate};
use crate::formats::read::tlog;
use crate::inspect::Action;
use crate::video::VideoWriter;

/// Rendering and encoding 4K is slow, and the inspection must work at this rate too.
const DEFAULT_FRAME_RATE: u32 = 5;
/// A non-empty directory is overwritten only if it contains this file.
const MARKER_FILE: &str = ".pylonwatch-simulated";
/// Written last, so its content shows that the other files are complete.
const GROUND_TRUTH_FILE: &str = "truth.json";
const VIDEO_FILE: &str = "flight.mp4";
const TELEMETRY_LOG_FILE: &str = "flight.tlog";
const TOWER_LIST_FILE: &str = "towers.csv";
const CONFIG_FILE: &str = "settings.toml";
const DATA_DIRECTORY: &str = "data";

pub struct RenderedFlight {
    /// In order of arrival.
    pub(super) telemetry: Vec<TelemetryMessage>,
    /// An absolute path.
    directory: PathBuf,
    seed: u64,
    world: World,
    frame_interval_s: f64,
    /// The time by which frame timestamps are late.
    delay_error_s: f64,
}

impl RenderedFlight {
    /// Writes the flight to `output_directory`. The video is reused if the directory already holds the same flight.
    pub fn generate(scenario: &Simulate, output_directory: &Path, progress: &ProgressBar) -> Result<Self> {
        let scenario = &Simulate { second_visit: false, ..scenario.clone() };
        let noise = &mut NoiseGenerator::new(scenario.seed);
        let world = World::sample(scenario, noise);
        let mut autopilot = Autopilot::new(scenario, noise);
        let rendered_flight = Self {
            telemetry: autopilot.generate_telemetry(&world, &world.flights[0]),
            directory: std::path::absolute(output_directory)?,
            seed: scenario.seed,
            world,
            frame_interval_s: 1.0 / f64::from(scenario.frame_rate.unwrap_or(DEFAULT_FRAME_RATE)),
            delay_error_s: autopilot.delay_error_s,
        };
        rendered_flight
            .write_files(scenario, noise, progress)
            .with_context(|| format!("cannot write the flight to {}", output_directory.display()))?;
        Ok(rendered_flight)
    }

    pub fn video_path(&self) -> PathBuf {
        self.directory.join(VIDEO_FILE)
    }

    pub fn config_path(&self) -> PathBuf {
        self.directory.join(CONFIG_FILE)
    }

    /// Deletes the results of earlier inspections. Otherwise the next one would re-identify every defect and raise
    /// no alerts.
    pub fn remove_data_dir(&self) -> Result<()> {
        let data_dir = self.directory.join(DATA_DIRECTORY);
        if data_dir.exists() {
            fs::remove_dir_all(&data_dir)
                .with_context(|| format!("cannot remove the data directory {}", data_dir.display()))?;
        }
        Ok(())
    }

    /// Compares the `actions` from an inspection of this flight with the ground truth.
    pub fn evaluate_actions(&self, actions: &[Action]) -> FlightEvaluation {
        let is_defect_visible = vec![true; self.world.defects().count()];
        let mut matcher = GroundTruthMatcher::new(&self.world, self.frame_interval_s);
        matcher.begin_flight(self.flight(), &is_defect_visible, 0);
        matcher.record_actions(actions);
        matcher.into_evaluation(self.seed, self.world.tower_list.clone())
    }

    fn flight(&self) -> &Flight {
        &self.world.flights[0]
    }

    fn write_files(&self, scenario: &Simulate, noise: &mut NoiseGenerator, progress: &ProgressBar) -> Result<()> {
        fs::create_dir_all(&self.directory)?;
        let marker_path = self.directory.join(MARKER_FILE);
        ensure!(
            marker_path.exists() || self.directory.read_dir()?.next().is_none(),
            "the output directory holds other files; specify an empty directory"
        );
        fs::write(marker_path, "")?;

        let ground_truth_path = self.directory.join(GROUND_TRUTH_FILE);
        let ground_truth = self.build_ground_truth().to_string();
        let is_same_flight = fs::read_to_string(&ground_truth_path).is_ok_and(|stored| stored == ground_truth);
        if !is_same_flight || !self.video_path().exists() {
            // Truncated first, so that the video of an interrupted run is not reused.
            fs::write(&ground_truth_path, "")?;
            self.write_video(noise, progress)?;
        }
        fs::write(self.directory.join(TELEMETRY_LOG_FILE), self.encode_telemetry_log()?)?;
        fs::write(self.directory.join(TOWER_LIST_FILE), self.format_tower_list()?)?;
        fs::write(self.config_path(), self.format_config(scenario)?)?;
        fs::write(ground_truth_path, ground_truth)?;
        Ok(())
    }

    fn write_video(&self, noise: &mut NoiseGenerator, progress: &ProgressBar) -> Result<()> {
        let flight = self.flight();
        let scene = Scene::sample(&self.world.towers, |string| self.world.is_occluded(string), noise);
        let mut background = BackgroundRenderer::new(noise);
        let video_writer = VideoWriter::create(&self.video_path(), flight.compute_camera(0.0).size)?;
        let frame_times = flight.frame_times(self.frame_interval_s);
        progress.set_length(frame_times.len() as u64);
        for time_s in progress.wrap_iter(frame_times) {
            let camera = flight.compute_camera(time_s);
            let mut framebuffer = background.render_frame(&camera, &scene.lighting)?;
            scene.draw_towers(&camera, &mut framebuffer);
            let degraded = framebuffer.apply_degradation(self.world.degradation)?;
            video_writer.write_frame(degraded.rgba, time_s)?;
        }
        progress.finish_and_clear();
        video_writer.finish()
    }

    fn encode_telemetry_log(&self) -> Result<Vec<u8>> {
        let mut log = Vec::new();
        for (message_index, TelemetryMessage { arrival_time, message }) in self.telemetry.iter().enumerate() {
            tlog::append_record(&mut log, START_UNIX_S + arrival_time.0, build_mavlink_header(message_index), message)?;
        }
        Ok(log)
    }

    fn format_tower_list(&self) -> Result<String> {
        let mut csv = String::from("tower,latitude,longitude,strings\n");
        for tower in &self.world.tower_list {
            writeln!(
                csv,
                "{},{:.7},{:.7},{}",
                tower.name,
                tower.position.latitude_deg,
                tower.position.longitude_deg,
                tower.string_count.unwrap_or(0)
            )?;
        }
        Ok(csv)
    }

    /// Returns the TOML configuration with which `replay` inspects this flight.
    fn format_config(&self, scenario: &Simulate) -> Result<String> {
        let quote_path = |name: &str| toml::Value::from(self.directory.join(name).to_string_lossy().into_owned());
        let mut config_text = format_camera_config(scenario);
        if !scenario.without.contains(&OptionalInput::TowerList) {
            writeln!(config_text, "\n[line]\ntowers = {}", quote_path(TOWER_LIST_FILE))?;
        }
        let video_start_s = self.delay_error_s - self.telemetry[0].arrival_time.0;
        writeln!(config_text, "\n[replay]\ntelemetry = {}", quote_path(TELEMETRY_LOG_FILE))?;
        writeln!(config_text, "video_start_s = {video_start_s:.3}")?;
        writeln!(config_text, "\n[store]\ndata_dir = {}", quote_path(DATA_DIRECTORY))?;
        Ok(config_text)
    }

    fn build_ground_truth(&self) -> Value {
        let world = &self.world;
        let flight = self.flight();
        let towers = world.towers.iter().map(|tower| {
            let position = WORLD_ORIGIN.offset_by_ned(tower.position);
            json!({"name": tower.name, "foot": position})
        });
        let defects = world.defects().map(|(tower, string, defect)| {
            let position = WORLD_ORIGIN.offset_by_ned(string.compute_defect_position(defect));
            json!({"tower": tower.name, "class": defect.class, "place": position})
        });
        let frames = flight.frame_times(self.frame_interval_s).map(|time_s| {
            let camera = flight.compute_camera(time_s);
            world
                .project_defect_bboxes(&camera, 0.0)
                .map(|(defect_index, bbox)| json!({"defect": defect_index, "box": bbox.to_ltrb()}))
                .collect::<Value>()
        });
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "seed": self.seed,
            "hindrance": world.degradation,
            "towers": towers.collect::<Value>(),
            "last_camera": flight.compute_camera(flight.duration_s),
            "defects": defects.collect::<Value>(),
            "frames": frames.collect::<Value>(),
        })
    }
}

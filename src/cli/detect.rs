//! `pylonwatch detect`: prints the detections in each frame, without tracking or storing them.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::batch::{BatchRunner, list_media_files};
use super::command::Command;
use super::flags::{ModelFlags, apply_flag};
use super::help::format_examples;
use crate::config::Config;
use crate::pipeline::{Annotator, DetectedFrame, DetectionMode};
use crate::types::Classes;

/// List the detections in images and videos
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch detect --annotate annotated tower.jpg",
    "pylonwatch detect --json --conf 0.5 images/ flight.mp4",
]))]
pub struct DetectArgs {
    /// Images, videos, or directories of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print one JSON line for each frame
    #[arg(long)]
    json: bool,
    /// Write copies of the inputs, with the bounding boxes drawn, to this directory
    #[arg(long, value_name = "DIRECTORY")]
    annotate: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

impl Command for DetectArgs {
    fn override_config(&self, config: &mut Config) {
        config.detect.json |= self.json;
        apply_flag(&mut config.detect.annotate, &self.annotate);
        self.model.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let batch = BatchRunner::new(list_media_files(&self.inputs)?, DetectionMode::DetectOnly);
        let model = batch.load_model(&config)?;
        let classes = model.classes.clone();
        let mut annotator = match &config.detect.annotate {
            Some(output_directory) => Some(Annotator::new(output_directory, classes.clone())?),
            None => None,
        };
        let progress_bar = batch.progress_bar.clone();

        let batch_result = batch.run(model, |detected_frame| {
            let record = FrameRecord::new(&detected_frame, &classes);
            let text = if config.detect.json { serde_json::to_string(&record)? } else { record.to_text() };
            progress_bar.suspend(|| writeln!(io::stdout(), "{text}"))?;
            if let Some(annotator) = &mut annotator {
                annotator.write_frame(&detected_frame)?;
            }
            Ok(())
        });
        // The last annotated video is finalised even if the batch failed, whose error then takes precedence.
        let finish_result = match &mut annotator {
            Some(annotator) => annotator.finish_video(),
            None => Ok(()),
        };
        batch_result.and(finish_result)
    }
}

/// The output for one frame; with `--json`, one line.
#[derive(Serialize)]
struct FrameRecord<'a> {
    source: &'a str,
    #[serde(rename = "frame")]
    frame_index: u64,
    width: u32,
    height: u32,
    detections: Vec<DetectionRecord<'a>>,
    #[serde(skip)]
    is_still_image: bool,
}

#[derive(Serialize)]
struct DetectionRecord<'a> {
    class: &'a str,
    score: f32,
    /// Left, top, right and bottom, in pixels, rounded to two decimals.
    #[serde(rename = "box")]
    bbox: [f32; 4],
}

impl<'a> FrameRecord<'a> {
    fn new(detected_frame: &'a DetectedFrame, classes: &'a Classes) -> Self {
        let frame = &detected_frame.frame;
        let size = frame.image.size();
        let detections = detected_frame.detections.iter().map(|detection| DetectionRecord {
            class: &classes[detection.class].name,
            score: detection.score,
            bbox: detection.bbox.to_ltrb().map(|coordinate| (coordinate * 100.0).round() / 100.0),
        });
        Self {
            source: &frame.source_name,
            frame_index: frame.index,
            width: size.width,
            height: size.height,
            detections: detections.collect(),
            is_still_image: frame.still_path.is_some(),
        }
    }

    fn to_text(&self) -> String {
        let mut text = if self.is_still_image {
            format!("{}:", self.source)
        } else {
            format!("{} frame {}:", self.source, self.frame_index)
        };
        if self.detections.is_empty() {
            text += " nothing found";
        }
        for DetectionRecord { class, score, bbox: [left, top, right, bottom] } in &self.detections {
            let score_percent = score * 100.0;
            text += &format!("\n  {class:<12} {score_percent:>3.0}%  {left:.0},{top:.0} to {right:.0},{bottom:.0}");
        }
        text
    }
}

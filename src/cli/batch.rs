//! Runs detection over a list of files for `detect`, `eval` and `replay`, with a progress bar and per-file errors.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::camera::{FileSource, LazyFrame, Source};
use crate::config::Config;
use crate::detect::{ExecutionMode, InputKind, Model};
use crate::pipeline::{DetectedFrame, DetectionMode, classify_files, spawn_detection_workers};
use crate::system::logging::print_error;

const PROGRESS_TEMPLATE: &str = "{wide_bar} {percent}%  {msg}  {eta} left";

/// Expands `inputs`, which are files and directories, to a list of image and video files.
pub fn list_media_files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        files.extend(Source::list_media_files(input)?);
    }
    Ok(files)
}

/// Call `new`, `load_model` and `run`, in that order.
pub struct BatchRunner {
    is_single_file: bool,
    detection_mode: DetectionMode,
    execution_mode: ExecutionMode,
    input_kind: InputKind,
    /// Opens the first file while the model loads, because the two take about the same time.
    open_thread: JoinHandle<OpenedSource>,
    /// Hidden unless standard error is a terminal. Print inside its `suspend`, so that the bar is redrawn afterwards.
    pub progress_bar: ProgressBar,
}

struct OpenedSource {
    first_frame: Option<Result<LazyFrame>>,
    remaining_frames: FileSource,
}

impl BatchRunner {
    pub fn new(files: Vec<PathBuf>, detection_mode: DetectionMode) -> Self {
        let style = ProgressStyle::with_template(PROGRESS_TEMPLATE).expect("PROGRESS_TEMPLATE is valid");
        Self {
            is_single_file: files.len() == 1,
            detection_mode,
            execution_mode: select_execution_mode(&files, detection_mode),
            input_kind: classify_files(&files),
            open_thread: thread::spawn(|| {
                let mut source = FileSource::new(files);
                let first_frame = source.next();
                OpenedSource { first_frame, remaining_frames: source }
            }),
            progress_bar: ProgressBar::new(FileSource::PROGRESS_STEPS.into()).with_style(style),
        }
    }

    pub fn load_model(&self, config: &Config) -> Result<Model> {
        Model::load(config, self.execution_mode, self.input_kind)
    }

    /// Calls `on_frame` with each frame's detections, in input order, and stops if it fails.
    ///
    /// A file that cannot be analysed is reported on standard error and skipped. The result is then an error.
    pub fn run(self, model: Model, on_frame: impl FnMut(DetectedFrame) -> Result<()>) -> Result<()> {
        let OpenedSource { first_frame, remaining_frames } =
            self.open_thread.join().expect("a panic aborts the process");
        let progress = remaining_frames.progress_counter();
        let frames = Box::new(first_frame.into_iter().chain(remaining_frames));
        let results = spawn_detection_workers(frames, model, self.detection_mode)?;

        let failure_count = consume_results(results, self.is_single_file, &self.progress_bar, &progress, on_frame);
        self.progress_bar.finish_and_clear();
        let failure_count = failure_count?;
        ensure!(failure_count == 0, "{failure_count} of the inputs could not be analysed; the rest were");
        Ok(())
    }
}

fn select_execution_mode(files: &[PathBuf], detection_mode: DetectionMode) -> ExecutionMode {
    let are_all_videos = files.iter().all(|file| FileSource::is_video(file));
    if !are_all_videos && files.len() == 1 {
        ExecutionMode::SingleImage
    } else if are_all_videos && detection_mode == DetectionMode::Tracking {
        ExecutionMode::Pipelined
    } else {
        ExecutionMode::Throughput
    }
}

/// Passes each frame to `on_frame`, prints each error, and returns the number of errors printed.
/// If `stop_at_first_error` is set, returns that error instead.
fn consume_results(
    results: impl Iterator<Item = Result<DetectedFrame>>,
    stop_at_first_error: bool,
    progress_bar: &ProgressBar,
    progress: &AtomicU32,
    mut on_frame: impl FnMut(DetectedFrame) -> Result<()>,
) -> Result<usize> {
    let mut frame_count = 0u64;
    let mut failure_count = 0;
    let mut last_error_message = String::new();
    for result in results {
        match result {
            Ok(detected_frame) => {
                frame_count += 1;
                on_frame(detected_frame)?;
            }
            Err(error) if stop_at_first_error => return Err(error),
            // Every frame of a bad video fails with the same message, which is reported once.
            Err(error) if error.to_string() == last_error_message => {}
            Err(error) => {
                failure_count += 1;
                last_error_message = error.to_string();
                progress_bar.suspend(|| print_error(&error));
            }
        }
        progress_bar.set_message(format!("{frame_count} frames"));
        progress_bar.set_position(progress.load(Ordering::Relaxed).into());
    }
    Ok(failure_count)
}

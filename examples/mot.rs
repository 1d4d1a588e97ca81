//! Runs pylonwatch's tracker on MOTChallenge detections: `mot SEQUENCES RESULTS`.
//!
//! Each subdirectory of SEQUENCES contains `seqinfo.ini`, `det/det.txt` and, optionally, `gmc.txt`. Each line of
//! `gmc.txt` (global motion compensation) has a zero-based frame index and a 2x3 affine matrix in row-major order.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nalgebra::{Matrix2, Vector2};
use pylonwatch::inspect::{Track, Tracker};
use pylonwatch::types::{Affine, BoundingBox, CameraMotion, Detection, MonotonicTime};

// The ByteTrack paper's thresholds for its detector, which produced these detections.
const HIGH_SCORE_THRESHOLD: f32 = 0.6;
const LOW_SCORE_THRESHOLD: f32 = 0.1;

/// The number of leading columns that are read from `det.txt` and `gmc.txt`.
const COLUMN_COUNT: usize = 7;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [sequences_directory, results_directory] = &arguments[..] else { bail!("usage: mot SEQUENCES RESULTS") };
    fs::create_dir_all(results_directory)?;
    let entries =
        fs::read_dir(sequences_directory).with_context(|| format!("cannot read {}", sequences_directory.display()))?;
    for entry in entries {
        let entry = entry?;
        let directory = entry.path();
        if directory.join("seqinfo.ini").is_file() {
            let results = track_sequence(&directory).with_context(|| format!("in {}", directory.display()))?;
            fs::write(results_directory.join(entry.file_name()).with_added_extension("txt"), results)?;
        }
    }
    Ok(())
}

/// Returns the tracks of the sequence in `directory`, in the MOTChallenge result format.
fn track_sequence(directory: &Path) -> Result<String> {
    let sequence_info = fs::read_to_string(directory.join("seqinfo.ini"))?;
    let frame_rate_hz = parse_info_value(&sequence_info, "frameRate")?;
    let frame_count = parse_info_value(&sequence_info, "seqLength")? as usize;
    let mut detections_by_frame = read_detections(&directory.join("det/det.txt"))?;
    let mut motions_by_frame = read_camera_motions(&directory.join("gmc.txt"))?;

    let mut tracker = Tracker::default();
    let mut results = String::new();
    for frame_number in 1..=frame_count {
        let detections = detections_by_frame.remove(&frame_number).unwrap_or_default();
        let (high_score_detections, low_score_detections): (Vec<_>, Vec<_>) = detections
            .into_iter()
            .filter(|detection| detection.score >= LOW_SCORE_THRESHOLD)
            .partition(|detection| detection.score >= HIGH_SCORE_THRESHOLD);
        let motion = motions_by_frame.remove(&frame_number).map_or(CameraMotion::Unknown, CameraMotion::FromImage);
        let time = MonotonicTime(frame_number as f64 / frame_rate_hz);
        tracker.update(time, motion, &high_score_detections, &low_score_detections);
        write_result_rows(&mut results, frame_number, tracker.tracks())?;
    }
    Ok(results)
}

/// Writes a row for each confirmed track that has a detection. In the first frame, tentative tracks count too.
fn write_result_rows(results: &mut String, frame_number: usize, tracks: &[Track]) -> Result<()> {
    for track in tracks.iter().filter(|track| track.is_confirmed() || frame_number == 1) {
        let Some(Detection { score, .. }) = track.detection else { continue };
        let bbox = track.bbox();
        let [left, top, width, height] = [bbox.left, bbox.top, bbox.width(), bbox.height()];
        writeln!(results, "{frame_number},{},{left},{top},{width},{height},{score},-1,-1,-1", track.id)?;
    }
    Ok(())
}

fn parse_info_value(sequence_info: &str, key: &str) -> Result<f64> {
    let value = sequence_info
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        .with_context(|| format!("seqinfo.ini has no {key}"))?;
    value.trim().parse().with_context(|| format!("{key} in seqinfo.ini is `{value}`, expected a number"))
}

/// The keys are one-based frame numbers.
fn read_detections(path: &Path) -> Result<HashMap<usize, Vec<Detection>>> {
    let mut detections_by_frame = HashMap::<usize, Vec<Detection>>::new();
    for [frame_number, _, left, top, width, height, score] in parse_rows(&fs::read_to_string(path)?)? {
        let bbox = BoundingBox::new(left, top, left + width, top + height);
        detections_by_frame.entry(frame_number as usize).or_default().push(Detection { class: 0, score, bbox });
    }
    Ok(detections_by_frame)
}

/// The keys are one-based frame numbers. A missing file gives an empty map.
fn read_camera_motions(path: &Path) -> Result<HashMap<usize, Affine>> {
    let mut motions_by_frame = HashMap::new();
    for [frame_index, m11, m12, x, m21, m22, y] in parse_rows(&fs::read_to_string(path).unwrap_or_default())? {
        let affine = Affine { linear: Matrix2::new(m11, m12, m21, m22), translation: Vector2::new(x, y) };
        motions_by_frame.insert(frame_index as usize + 1, affine);
    }
    Ok(motions_by_frame)
}

fn parse_rows(text: &str) -> Result<Vec<[f32; COLUMN_COUNT]>> {
    text.lines().filter(|line| !line.trim().is_empty()).map(parse_row).collect()
}

fn parse_row(line: &str) -> Result<[f32; COLUMN_COUNT]> {
    let fields = line.split([',', '\t', ' ']).filter(|field| !field.is_empty());
    let numbers: Vec<f32> = fields.map_while(|field| field.parse().ok()).collect();
    numbers.first_chunk().copied().with_context(|| format!("`{line}` does not start with {COLUMN_COUNT} numbers"))
}

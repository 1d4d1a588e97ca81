//! Reads a YOLO data set: a `data.yaml` manifest, images under `images`, and one label file each under `labels`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::text::read_text;
use crate::types::{BoundingBox, ClassNames};

/// Applies to the manifest, to image lists and to label files.
const MAX_FILE_MIB: u64 = 256;
/// Coordinates are fractions of the image size, with a tolerance for boxes that extend slightly beyond the image.
const COORDINATE_RANGE: RangeInclusive<f32> = -0.05..=1.05;
const EXPECTED_LABEL_FORMAT: &str = "expected a class index, then centre x, centre y, width and height from 0 to 1";

/// The contents of `data.yaml`.
#[derive(Deserialize)]
struct Manifest {
    names: ClassNames,
    /// The root directory of the data set, relative to the manifest's directory.
    path: Option<PathBuf>,
    /// All other keys. Those of the splits, such as `train` and `val`, have a path or a list of paths.
    #[serde(flatten)]
    splits: HashMap<String, Value>,
}

/// One split of a data set.
pub struct Dataset {
    pub class_names: Vec<String>,
    /// Image directories and image files.
    pub input_paths: Vec<PathBuf>,
}

/// One ground truth box.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    /// Index into [`Dataset::class_names`].
    pub class: usize,
    /// In fractions of the image's width and height.
    pub bbox: BoundingBox,
}

impl Dataset {
    pub fn read(manifest_path: &Path, split: &str) -> Result<Self> {
        Self::read_split(manifest_path, split)
            .with_context(|| format!("cannot use the data set {}", manifest_path.display()))
    }

    fn read_split(manifest_path: &Path, split: &str) -> Result<Self> {
        let text = read_text(manifest_path, MAX_FILE_MIB)?;
        let manifest: Manifest =
            serde_saphyr::from_str(&text).map_err(|error| anyhow!("{}", error.without_snippet()))?;
        let split_entries = match manifest.splits.get(split) {
            Some(Value::String(entry)) => vec![entry.clone()],
            Some(entries @ Value::Array(_)) => Vec::deserialize(entries)?,
            _ => {
                bail!("the manifest has no path for the split `{split}`; add that key, or choose another with --split")
            }
        };
        let manifest_directory = manifest_path.parent().unwrap_or(Path::new(""));
        let mut root_directories = Vec::new();
        if let Some(root) = &manifest.path {
            root_directories.push(manifest_directory.join(root));
        }
        root_directories.push(manifest_directory.to_owned());

        let mut input_paths = Vec::new();
        for entry in split_entries {
            let entry = entry.replace('\\', "/");
            let path = resolve_split_entry(&entry, &root_directories)
                .with_context(|| format!("`{entry}` does not exist; correct `{split}` or `path`"))?;
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt")) {
                input_paths.extend(read_image_list(&path)?);
            } else {
                input_paths.push(path);
            }
        }
        Ok(Self { class_names: manifest.names.0, input_paths })
    }

    /// An image without a label file is a background image, and has no labels.
    pub fn read_labels(&self, image_path: &Path) -> Result<Vec<Label>> {
        let label_path = derive_label_path(image_path);
        if !label_path.exists() {
            return Ok(Vec::new());
        }
        let text =
            read_text(&label_path, MAX_FILE_MIB).with_context(|| format!("cannot read {}", label_path.display()))?;
        text.lines()
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty())
            .map(|(line, line_number)| {
                self.parse_label(line).with_context(|| format!("{} line {line_number}", label_path.display()))
            })
            .collect()
    }

    /// `line` must not be blank.
    fn parse_label(&self, line: &str) -> Result<Label> {
        let numbers: Vec<f32> = line
            .split_whitespace()
            .map(|token| token.parse().map_err(|_| anyhow!("`{token}` is not a number; {EXPECTED_LABEL_FORMAT}")))
            .collect::<Result<_>>()?;
        let class = numbers[0];
        let bbox = parse_label_box(&numbers[1..])?;
        let class_count = self.class_names.len();
        ensure!(
            class.fract() == 0.0 && (0.0..class_count as f32).contains(&class),
            "class {class} has no name in data.yaml; expected an integer below {class_count}"
        );
        Ok(Label { class: class as usize, bbox })
    }
}

/// The first existing path that `entry` can refer to under `root_directories`.
fn resolve_split_entry(entry: &str, root_directories: &[PathBuf]) -> Option<PathBuf> {
    // Roboflow writes `../valid/images` for a directory that is in the same directory as the manifest.
    let entry_without_parent = entry.trim_start_matches("../");
    let mut candidates = root_directories.iter().flat_map(|root| [root.join(entry), root.join(entry_without_parent)]);
    candidates.find(|path| path.exists())
}

/// Reads a text file with one image path on each line, relative to the file's directory.
fn read_image_list(list_path: &Path) -> Result<Vec<PathBuf>> {
    let text = read_text(list_path, MAX_FILE_MIB)?;
    let directory = list_path.with_file_name("");
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| directory.join(line)).collect())
}

/// Replaces the last `images` component with `labels`, and the extension with `txt`.
fn derive_label_path(image_path: &Path) -> PathBuf {
    let mut components: Vec<_> = image_path.iter().collect();
    if let Some(directory) = components.iter_mut().rfind(|component| component.eq_ignore_ascii_case("images")) {
        let label_directory = if *directory == "Images" { "Labels" } else { "labels" };
        *directory = label_directory.as_ref();
    }
    PathBuf::from_iter(components).with_extension("txt")
}

/// `coordinates` is a centre and a size, or the vertices of a polygon from a segmentation or oriented-box export.
fn parse_label_box(coordinates: &[f32]) -> Result<BoundingBox> {
    if let Some(coordinate) = coordinates.iter().find(|coordinate| !COORDINATE_RANGE.contains(*coordinate)) {
        bail!("coordinate {coordinate} is out of range; {EXPECTED_LABEL_FORMAT}");
    }
    if let &[x, y, width, height] = coordinates {
        return Ok(BoundingBox::from_centre_size([x, y].into(), [width, height].into()));
    }
    let (vertices, remainder) = coordinates.as_chunks::<2>();
    ensure!(
        vertices.len() >= 3 && remainder.is_empty(),
        "the label has {} coordinates; {EXPECTED_LABEL_FORMAT}",
        coordinates.len()
    );
    let empty_box = BoundingBox::new(f32::MAX, f32::MAX, f32::MIN, f32::MIN);
    Ok(vertices.iter().fold(empty_box, |bounds, &[x, y]| bounds.union(&BoundingBox::new(x, y, x, y))))
}

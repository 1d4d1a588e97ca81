//! `pylonwatch eval`: runs a model on a labelled data set, and reports its precision and recall.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tracing::{info, warn};

use super::batch::{BatchRunner, list_media_files};
use super::command::Command;
use super::flags::{ModelFlags, apply_flag};
use super::help::format_examples;
use crate::camera::FileSource;
use crate::config::Config;
use crate::eval::{ClassMetrics, EvaluationSample, Metrics, write_error_mosaic, write_plot};
use crate::formats::read::yolo_dataset::{Dataset, Label};
use crate::pipeline::DetectionMode;
use crate::system::atomic_file::write_output;
use crate::types::{BoundingBox, Class, ClassRole, Detection};

/// Replaces the model's score thresholds, because average precision needs the low-score detections too.
const MIN_SCORE: f32 = 0.001;
const DEFAULT_SPLIT: &str = "val";
const DEFAULT_REPORT_DIRECTORY: &str = "pylonwatch-eval";

/// Measure a model's precision, recall and average precision on labelled images
#[derive(Args)]
#[command(after_help = format_examples(&["pylonwatch eval dataset/data.yaml --split test --model runs/my-model"]))]
pub struct EvalArgs {
    /// The data.yaml file of a data set in YOLO format
    #[arg(value_name = "DATA")]
    dataset_file: PathBuf,
    /// Key in data.yaml that lists the images to evaluate [default: val]
    #[arg(long)]
    split: Option<String>,
    /// Print the metrics as JSON
    #[arg(long)]
    json: bool,
    /// Output directory for the precision-recall plot and the mosaic of errors [default: pylonwatch-eval]
    #[arg(long, value_name = "DIRECTORY")]
    report: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

impl Command for EvalArgs {
    fn override_config(&self, config: &mut Config) {
        config.eval.json |= self.json;
        apply_flag(&mut config.eval.split, &self.split);
        apply_flag(&mut config.eval.report, &self.report);
        self.model.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let split = config.eval.split.as_deref().unwrap_or(DEFAULT_SPLIT);
        let dataset = Dataset::read(&self.dataset_file, split)?;
        let mut image_paths = list_media_files(&dataset.input_paths)?;
        image_paths.retain(|path| !FileSource::is_video(path));
        let labels_by_image = image_paths.iter().map(|path| dataset.read_labels(path)).collect::<Result<Vec<_>>>()?;
        ensure!(
            labels_by_image.iter().any(|labels| !labels.is_empty()),
            "no image has a label in the split `{split}`; put the label files in a `labels` directory beside `images`"
        );

        let batch = BatchRunner::new(image_paths.clone(), DetectionMode::DetectOnly);
        let mut model = batch.load_model(&config)?;
        for detector in &mut model.detectors {
            detector.set_min_score(MIN_SCORE);
        }
        let class_mapping = ClassMapping::new(&model.classes, &dataset.class_names)?;

        let mut predictions = Vec::new();
        batch.run(model, |detected_frame| {
            predictions.push(ImagePrediction {
                image_bounds: detected_frame.frame.image.size().to_bbox(),
                detections: class_mapping.to_dataset_classes(detected_frame.detections),
            });
            Ok(())
        })?;

        let mut samples = Vec::new();
        for ((path, labels), prediction) in image_paths.into_iter().zip(labels_by_image).zip(predictions) {
            samples.push(build_sample(path, &labels, prediction));
        }
        report_metrics(&config, &samples, &class_mapping.dataset_classes)
    }
}

/// The model's output for one image.
struct ImagePrediction {
    image_bounds: BoundingBox,
    /// With the data set's class indices.
    detections: Vec<Detection>,
}

/// Matches the model's classes with the data set's by name, ignoring case, because their order may differ.
struct ClassMapping {
    /// For each class index of the model, the index of that class in the data set.
    dataset_indices: Vec<Option<usize>>,
    /// The data set's classes, with the model's roles and score thresholds.
    dataset_classes: Vec<Class>,
}

impl ClassMapping {
    fn new(model_classes: &[Class], dataset_names: &[String]) -> Result<Self> {
        let has_name = |class: &Class, name: &str| class.name.to_lowercase() == name.to_lowercase();
        let dataset_indices: Vec<_> =
            model_classes.iter().map(|class| dataset_names.iter().position(|name| has_name(class, name))).collect();
        ensure!(
            dataset_indices.iter().any(Option::is_some),
            "the data set's classes {dataset_names:?} are not among the model's {:?}; rename them in data.yaml",
            model_classes.iter().map(|class| &class.name).collect::<Vec<_>>()
        );

        let mut dataset_classes = Vec::new();
        for name in dataset_names {
            match model_classes.iter().find(|class| has_name(class, name)) {
                Some(class) => dataset_classes.push(class.clone()),
                None => {
                    warn!("the model has no class `{name}`, so every label of that class is a false negative");
                    dataset_classes.push(Class { name: name.clone(), role: ClassRole::Ignored, threshold: 1.0 });
                }
            }
        }
        Ok(Self { dataset_indices, dataset_classes })
    }

    /// Converts the class indices of `detections`, and drops those of a class that the data set lacks.
    fn to_dataset_classes(&self, detections: Vec<Detection>) -> Vec<Detection> {
        detections
            .into_iter()
            .filter_map(|detection| {
                let class = self.dataset_indices[detection.class]?;
                Some(Detection { class, ..detection })
            })
            .collect()
    }
}

/// Pairs `prediction` with `labels`, whose normalised coordinates are converted to pixels.
fn build_sample(path: PathBuf, labels: &[Label], prediction: ImagePrediction) -> EvaluationSample {
    let width = prediction.image_bounds.width();
    let height = prediction.image_bounds.height();
    let to_pixels = |bbox: BoundingBox| {
        BoundingBox::new(bbox.left * width, bbox.top * height, bbox.right * width, bbox.bottom * height)
    };
    EvaluationSample {
        path,
        labels: labels.iter().map(|label| (label.class, to_pixels(label.bbox))).collect(),
        detections: prediction.detections,
    }
}

/// Prints the metrics, and writes the plot and the error mosaic to the report directory.
fn report_metrics(config: &Config, samples: &[EvaluationSample], classes: &[Class]) -> Result<()> {
    let metrics = Metrics::new(samples, classes);
    let text = if config.eval.json { serde_json::to_string(&metrics)? } else { format_metrics_table(&metrics) };
    writeln!(io::stdout(), "{text}")?;

    let directory = config.eval.report.as_deref().unwrap_or(Path::new(DEFAULT_REPORT_DIRECTORY));
    write_report_files(directory, &metrics, samples, classes)
        .with_context(|| format!("cannot write the report to {}; check --report", directory.display()))?;
    info!("the precision-recall plot and the mosaic of errors are in {}", directory.display());
    Ok(())
}

fn write_report_files(
    directory: &Path,
    metrics: &Metrics,
    samples: &[EvaluationSample],
    classes: &[Class],
) -> Result<()> {
    fs::create_dir_all(directory)?;
    write_output(&directory.join("precision-recall.svg"), |file| write_plot(file, metrics))?;
    write_output(&directory.join("mistakes.jpg"), |file| write_error_mosaic(file, samples, classes))
}

/// One row for each class, and a last row with their mean.
fn format_metrics_table(metrics: &Metrics) -> String {
    let title = format!("{} photos", metrics.image_count);
    let mut table = format!("{title:<16}{:>7}", "labels");
    for heading in ["P", "R", "F1", "AP", "AP50", "AP75", "small", "medium", "large"] {
        table += &format!("{heading:>8}");
    }
    for row in metrics.classes.iter().chain([&metrics.mean]) {
        table.push('\n');
        table += &format_metrics_row(row);
    }
    table
}

fn format_metrics_row(row: &ClassMetrics) -> String {
    let values =
        [row.precision, row.recall, row.f1, row.ap, row.ap50, row.ap75, row.ap_small, row.ap_medium, row.ap_large];
    let cells = values.map(|value| match value {
        Some(value) => format!("{value:>8.1}"),
        None => format!("{:>8}", "-"),
    });
    format!("{:<16}{:>7}{}", row.class, row.label_count, cells.concat())
}

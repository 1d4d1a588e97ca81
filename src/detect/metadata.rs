//! Derives a network's parameters from its ONNX signature and metadata, and the `[model]` configuration.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use crate::config::{self, Layout};
use crate::runtime::{InputSpec, Signature};
use crate::types::{ClassNames, Size, Tiling};

// The defaults of YOLO tools, for a model without these values in its metadata.
const DEFAULT_INPUT_SIDE_PX: u32 = 640;
const DEFAULT_NMS_IOU: f32 = 0.7;

const MAX_INPUT_SIDE_PX: u32 = 4096;
const MAX_BATCH_SIZE: i64 = 64;

#[derive(Clone, Debug)]
pub struct NetworkSpec {
    pub input: InputSpec,
    /// `None` if the output layout has to be inferred from the output shape.
    pub layout: Option<Layout>,
    pub class_names: Option<Vec<String>>,
    /// Score thresholds by class name.
    pub thresholds: HashMap<String, f32>,
    /// The IoU above which non-maximum suppression treats two boxes as duplicates.
    pub nms_iou: f32,
    /// The thickness of the insulator strings in training, in input pixels.
    pub string_thickness_px: Option<f32>,
    /// See [`Tiling::string_aspect`].
    pub string_aspect: Option<f32>,
    /// By class name, the fraction of its score that a detection loses if an identical pattern is near it.
    pub similarity_penalties: HashMap<String, f32>,
}

impl NetworkSpec {
    /// Values in `config` override the metadata.
    pub fn from_signature(signature: &Signature, config: &config::Model) -> Result<Self> {
        check_model_type(signature)?;
        let implied_layout = if is_end_to_end(signature)? { Some(Layout::EndToEnd) } else { None };
        let class_names = match &config.names {
            Some(names) => Some(names.clone()),
            None => parse_metadata(signature, "names")?.map(|ClassNames(names)| names),
        };
        let similarity_penalties = parse_similarity_penalties(signature)?;
        let string_aspect = parse_string_aspect(signature)?;
        Ok(Self {
            input: resolve_input_spec(signature, config.input_size)?,
            layout: config.layout.or(parse_metadata(signature, "layout")?).or(implied_layout),
            class_names,
            thresholds: parse_metadata(signature, "thresholds")?.unwrap_or_default(),
            nms_iou: parse_metadata(signature, "nms_iou")?.unwrap_or(DEFAULT_NMS_IOU),
            string_thickness_px: parse_metadata::<f32>(signature, "string_thickness")?
                .filter(|&thickness_px| thickness_px >= 1.0),
            string_aspect,
            similarity_penalties,
        })
    }
}

/// Rejects the Ultralytics models whose output is not that of a YOLO detector.
fn check_model_type(signature: &Signature) -> Result<()> {
    if let Some(task) = signature.metadata.get("task") {
        ensure!(task == "detect", "it is a `{task}` model; export a detection model");
    }
    if let Some(head) = signature.metadata.get("head") {
        ensure!(head != "RTDETRDecoder", "it is an RT-DETR model; export a YOLO detection model");
    }
    Ok(())
}

/// Whether Ultralytics exported the network with an NMS-free head or with built-in non-maximum suppression.
fn is_end_to_end(signature: &Signature) -> Result<bool> {
    let has_end_to_end_head = parse_metadata(signature, "end2end")? == Some(true);
    let includes_nms = signature.metadata.get("args").is_some_and(|arguments| arguments.contains("'nms': True"));
    Ok(has_end_to_end_head || includes_nms)
}

fn parse_similarity_penalties(signature: &Signature) -> Result<HashMap<String, f32>> {
    let penalties: HashMap<String, f32> = parse_metadata(signature, "twin_discounts")?.unwrap_or_default();
    for (class_name, penalty) in &penalties {
        ensure!(
            (0.0..=1.0).contains(penalty),
            "its metadata `twin_discounts` is {penalty} for class `{class_name}`, expected a fraction from 0 to 1"
        );
    }
    Ok(penalties)
}

fn parse_string_aspect(signature: &Signature) -> Result<Option<f32>> {
    let string_aspect: Option<f32> = parse_metadata(signature, "string_aspect")?;
    if let Some(aspect) = string_aspect {
        let range = Tiling::STRING_ASPECT_RANGE;
        ensure!(range.contains(&aspect), "its metadata `string_aspect` is {aspect}, expected {range:?}");
    }
    Ok(string_aspect)
}

/// A dynamic dimension is taken from `configured_size` (width, height), or else the training size, or else the default.
fn resolve_input_spec(signature: &Signature, configured_size: Option<[u32; 2]>) -> Result<InputSpec> {
    let shape = &signature.input_shape;
    let (batch_size, height, width, channels_last) = match shape[..] {
        [batch_size, 3, height, width] => (batch_size, height, width, false),
        [batch_size, height, width, 3] => (batch_size, height, width, true),
        _ => bail!(
            "its input has shape {shape:?}, expected an RGB image as [batch, 3, height, width] or \
             [batch, height, width, 3]; export a YOLO detection model"
        ),
    };
    let training_size = match parse_metadata::<[u32; 2]>(signature, "imgsz") {
        Ok(Some([height, width])) => Some([width, height]),
        Ok(None) | Err(_) => None,
    };
    let [dynamic_width, dynamic_height] = configured_size.or(training_size).unwrap_or([DEFAULT_INPUT_SIDE_PX; 2]);
    // The conversion fails for a dynamic dimension, which is negative.
    let width = u32::try_from(width).unwrap_or(dynamic_width);
    let height = u32::try_from(height).unwrap_or(dynamic_height);

    let side_range = 1..=MAX_INPUT_SIDE_PX;
    ensure!(
        side_range.contains(&width) && side_range.contains(&height),
        "its input size is {width}x{height}, expected 1 to {MAX_INPUT_SIDE_PX} pixels a side; export a smaller one"
    );
    ensure!(
        batch_size <= MAX_BATCH_SIZE,
        "its batch size is {batch_size}, expected at most {MAX_BATCH_SIZE}; export it with a smaller one"
    );
    Ok(InputSpec {
        size: Size::new(width, height),
        data_type: signature.input_data_type,
        channels_last,
        batch_size: batch_size.max(1) as usize,
    })
}

/// Parses the value of `key` as YAML, which accepts both the Python literals that Ultralytics writes and the JSON that
/// `pylonwatch-train` writes. Returns `None` if the key is absent.
fn parse_metadata<T: DeserializeOwned>(signature: &Signature, key: &str) -> Result<Option<T>> {
    let Some(text) = signature.metadata.get(key) else { return Ok(None) };
    let value =
        serde_saphyr::from_str(text).ok().with_context(|| format!("cannot parse its metadata `{key}`: {text:.80}"))?;
    Ok(Some(value))
}

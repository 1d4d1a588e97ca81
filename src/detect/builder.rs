//! Builds a model's class table and its detectors from the loaded networks.

use anyhow::{Result, bail};

use super::decode;
use super::detector::{Detector, TileStage};
use super::metadata::NetworkSpec;
use super::model_files::NetworkRole;
use super::network::{Network, OutputSpec};
use super::network_loader::LoadedNetwork;
use super::rescore::Rescorer;
use crate::config;
use crate::types::{Class, ClassRole, Classes, Tiling};

const DEFAULT_SCORE_THRESHOLD: f32 = 0.25;
/// A string's thickness as a fraction of the longer input side, for a model without `string_thickness` metadata.
/// This is typical of close-up training images.
const DEFAULT_STRING_THICKNESS_FRACTION: f32 = 1.0 / 8.0;

/// The network that finds strings comes first.
const FULL_FRAME_INDEX: usize = 0;

/// Returns the union of the networks' classes, and one detector for each worker.
pub fn build_detectors(
    networks: &[(NetworkRole, LoadedNetwork)],
    config: &config::Model,
) -> Result<(Classes, Vec<Detector>)> {
    let mut classes = Classes::new();
    let mut output_specs = Vec::new();
    for (_, network) in networks {
        output_specs.push(build_output_spec(network, &mut classes)?);
    }
    override_role(&mut classes, ClassRole::InsulatorString, config.strings.as_deref(), "model.strings")?;
    override_role(&mut classes, ClassRole::Defect, config.defects.as_deref(), "model.defects")?;

    // These are read before `model.confidence` replaces the model's thresholds.
    let min_string_scores = collect_string_thresholds(&classes, Class::low_threshold);
    let confident_string_scores = collect_string_thresholds(&classes, |class| class.threshold);
    if let Some(confidence) = config.confidence {
        for class in &mut classes {
            class.threshold = confidence;
        }
    }

    let find_index = |role: NetworkRole| networks.iter().position(|(network_role, _)| *network_role == role);
    let get_network = |index: usize| &networks[index].1;
    let tile_index = find_index(NetworkRole::DefectDetector).unwrap_or(FULL_FRAME_INDEX);
    let tile_spec = &get_network(tile_index).spec;
    let tiling = build_tiling(tile_spec, tile_index == FULL_FRAME_INDEX);
    let get_penalty = |class: &Class| tile_spec.similarity_penalties.get(&class.name).copied().unwrap_or(0.0);
    let similarity_penalties: Vec<_> = classes.iter().map(get_penalty).collect();

    let build_detector = |worker_index: usize| {
        let build_network = |index: usize| {
            let backend = get_network(index).backends[worker_index].clone();
            Network::new(backend, &get_network(index).spec, output_specs[index].clone())
        };
        let build_rescorer = |index: usize| Rescorer {
            network: build_network(index),
            relative_scale: match get_network(index).spec.string_thickness_px {
                Some(thickness_px) => thickness_px / tiling.trained_thickness_px,
                None => 1.0,
            },
        };
        let tile_stage = if config.close_look {
            Some(TileStage {
                network: build_network(tile_index),
                rescorer: find_index(NetworkRole::Verifier).map(build_rescorer),
                tiling,
                min_string_scores: min_string_scores.clone(),
                confident_string_scores: confident_string_scores.clone(),
            })
        } else {
            None
        };
        let object_network = find_index(NetworkRole::ObjectDetector).map(build_network);
        let full_frame_network = build_network(FULL_FRAME_INDEX);
        Detector::new(classes.clone(), similarity_penalties.clone(), full_frame_network, object_network, tile_stage)
    };
    let worker_count = get_network(FULL_FRAME_INDEX).backends.len();
    let detectors = (0..worker_count).map(build_detector).collect();
    Ok((classes, detectors))
}

/// Also appends to `classes` each class of `network` whose name is not yet there.
fn build_output_spec(network: &LoadedNetwork, classes: &mut Classes) -> Result<OutputSpec> {
    let spec = &network.spec;
    let [row_count, column_count] = network.output_shape;
    let name_count = spec.class_names.as_ref().map(Vec::len);
    let (layout, class_count) = decode::infer_layout(spec.layout, row_count, column_count, name_count)?;
    let names = match &spec.class_names {
        Some(names) => names.clone(),
        None => (0..class_count).map(|index| index.to_string()).collect(),
    };
    let mut class_indices = Vec::new();
    for name in names {
        if let Some(index) = classes.iter().position(|class| class.name == name) {
            class_indices.push(index);
        } else {
            class_indices.push(classes.len());
            let threshold = spec.thresholds.get(&name).copied().unwrap_or(DEFAULT_SCORE_THRESHOLD);
            classes.push(Class { role: ClassRole::from_class_name(&name), name, threshold });
        }
    }
    Ok(OutputSpec { layout, class_indices })
}

/// If `names` is set, gives `role` to exactly those classes; others that had it become ignored. `config_key` is the
/// setting that `names` comes from.
fn override_role(classes: &mut Classes, role: ClassRole, names: Option<&[String]>, config_key: &str) -> Result<()> {
    let Some(names) = names else { return Ok(()) };
    for class in classes.iter_mut() {
        if class.role == role {
            class.role = ClassRole::Ignored;
        }
    }
    for name in names {
        let Some(class) = classes.iter_mut().find(|class| class.name.eq_ignore_ascii_case(name)) else {
            let valid_names: Vec<_> = classes.iter().map(|class| class.name.as_str()).collect();
            bail!("unknown class `{name}` in {config_key}; choose from: {}", valid_names.join(", "));
        };
        class.role = role;
    }
    Ok(())
}

/// Returns `get_threshold` for each string class, and infinity for every other class.
fn collect_string_thresholds(classes: &[Class], get_threshold: fn(&Class) -> f32) -> Vec<f32> {
    classes
        .iter()
        .map(|class| if class.role == ClassRole::InsulatorString { get_threshold(class) } else { f32::INFINITY })
        .collect()
}

fn build_tiling(tile_spec: &NetworkSpec, reuses_full_frame_model: bool) -> Tiling {
    let input_size = tile_spec.input.size;
    let default_thickness_px = input_size.to_bbox().size().max() * DEFAULT_STRING_THICKNESS_FRACTION;
    Tiling {
        input_size,
        trained_thickness_px: tile_spec.string_thickness_px.unwrap_or(default_thickness_px),
        reuses_full_frame_model,
        string_aspect: tile_spec.string_aspect,
    }
}

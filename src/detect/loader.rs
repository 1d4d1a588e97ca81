//! Selects an execution provider and loads a model on it.

use anyhow::{Context, Result, bail, ensure};
use tracing::{info, warn};

use super::builder::build_detectors;
use super::cpu_comparison::compare_with_cpu;
use super::detector::Detector;
use super::model_files::{InputKind, ModelFiles};
use super::network_loader::{ExecutionMode, NetworkLoader};
use crate::config::{Config, Provider};
use crate::runtime::Runtime;
use crate::types::{Classes, ModelId};

/// A model that is ready for inference.
pub struct Model {
    /// The built-in tier that `default` resolved to, or else the configured name or path.
    pub name: String,
    pub id: ModelId,
    pub classes: Classes,
    pub provider: Provider,
    /// Explains why no faster provider is in use.
    pub provider_reason: String,
    pub execution_mode: ExecutionMode,
    /// One for each worker thread.
    pub detectors: Vec<Detector>,
}

impl Model {
    /// Loads the ONNX Runtime library and the model that `config` selects.
    pub fn load(config: &Config, execution_mode: ExecutionMode, input_kind: InputKind) -> Result<Self> {
        let files = ModelFiles::read(config.model.path.as_deref())?;
        let runtime = Runtime::load(config.runtime.library.as_deref())?;
        Self::load_with_runtime(&runtime, &files, config, execution_mode, input_kind)
    }

    /// Uses the configured provider, or else the fastest one on which the model loads and matches its CPU output.
    pub fn load_with_runtime(
        runtime: &Runtime,
        files: &ModelFiles,
        config: &Config,
        execution_mode: ExecutionMode,
        input_kind: InputKind,
    ) -> Result<Self> {
        let load_on_provider = |provider: Provider| {
            let files = files.select_tier(provider, input_kind);
            load_model(NetworkLoader { runtime, config, files: &files, execution_mode, provider })
        };
        match config.runtime.provider.0 {
            Some(provider) => load_on_configured_provider(runtime, provider, load_on_provider),
            None => load_on_fastest_provider(runtime, load_on_provider),
        }
    }
}

fn load_on_configured_provider(
    runtime: &Runtime,
    provider: Provider,
    load_on_provider: impl Fn(Provider) -> Result<Model>,
) -> Result<Model> {
    let provider_name = provider.name();
    let description = describe_runtime(runtime);
    ensure!(
        runtime.providers.contains(&provider),
        "provider {provider_name} was requested, but {description}; install a build that has it, or use --provider auto"
    );
    let model = load_on_provider(provider)?;
    info!("provider: {provider_name}, as configured; {description}; model: {}", model.name);
    Ok(Model { provider_reason: description, ..model })
}

fn load_on_fastest_provider(runtime: &Runtime, load_on_provider: impl Fn(Provider) -> Result<Model>) -> Result<Model> {
    let mut reasons = vec![describe_runtime(runtime)];
    for &provider in &runtime.providers {
        match load_on_provider(provider) {
            Ok(model) => {
                let provider_reason = reasons.join("; ");
                let message =
                    format!("provider: {}, because {provider_reason}; model: {}", provider.name(), model.name);
                if provider == Provider::TensorRt {
                    info!("{message}");
                } else {
                    warn!("{message}");
                }
                return Ok(Model { provider_reason, ..model });
            }
            Err(error) if provider == Provider::Cpu => return Err(error),
            Err(error) => reasons.push(format!("{error:#}")),
        }
    }
    bail!("{}", reasons.join("; "))
}

fn describe_runtime(runtime: &Runtime) -> String {
    format!(
        "ONNX Runtime {} at {} has these providers: {}",
        runtime.version,
        runtime.library_path.display(),
        runtime.format_provider_names()
    )
}

/// Leaves `provider_reason` empty, for the caller to set.
fn load_model(loader: NetworkLoader) -> Result<Model> {
    let NetworkLoader { config, files, execution_mode, provider, .. } = loader;
    let name = files.name.clone();
    let (classes, detectors) = build_detectors(&loader.load_networks()?, &config.model)
        .with_context(|| format!("cannot use the model {name}"))?;
    if needs_cpu_comparison(provider, execution_mode) {
        let cpu_model = load_model(NetworkLoader {
            execution_mode: ExecutionMode::SingleImage,
            provider: Provider::Cpu,
            ..loader
        })?;
        compare_with_cpu(&detectors[0], &cpu_model.detectors[0], &classes)
            .with_context(|| format!("the model {name} failed its self-test on {}", provider.name()))?;
    }
    let id = files.compute_id();
    Ok(Model { name, id, classes, provider, provider_reason: String::new(), execution_mode, detectors })
}

/// A GPU engine that overflows in FP16 can return finite output with no detections. OpenVINO's bfloat16 has the range
/// of float32, so it is checked only for a live camera, where start-up time matters less.
fn needs_cpu_comparison(provider: Provider, execution_mode: ExecutionMode) -> bool {
    provider.is_gpu() || (provider == Provider::OpenVino && execution_mode == ExecutionMode::Latency)
}

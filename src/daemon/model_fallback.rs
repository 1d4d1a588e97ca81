//! Loads the configured model and, if that fails, falls back to the last model that passed its self-test.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use tracing::{error, warn};

use super::status::ModelStatus;
use crate::config::Config;
use crate::detect::{ExecutionMode, InputKind, Model, ModelFiles, run_self_test};
use crate::pipeline::require_defect_classes;
use crate::runtime::Runtime;
use crate::system::{atomic_file, file_owner};

/// In the data directory. It holds `MODEL_CONFIG_FILE`, and the model's files in a subdirectory named by its id.
const LAST_GOOD_MODEL_DIR: &str = "last-good-model";
/// The `[model]` configuration of the last good model. Its `path` is the subdirectory with the copy.
const MODEL_CONFIG_FILE: &str = "model.toml";

/// The parameters that the configured model and the fallback model share.
struct ModelLoader {
    runtime: Runtime,
    execution_mode: ExecutionMode,
    input_kind: InputKind,
}

/// Returns the first of these that exists:
///
/// 1. The configured model, if it passes its self-test. It is then saved as the last good model.
/// 2. The last good model, if it is a different model and passes its self-test.
/// 3. The configured model, if it at least loads. The daemon then stays up and can report the fault to the pilot.
pub fn load_model_with_fallback(
    config: &Config,
    execution_mode: ExecutionMode,
    input_kind: InputKind,
) -> Result<(Model, ModelStatus)> {
    let files = ModelFiles::read(config.model.path.as_deref());
    let loader = ModelLoader { runtime: Runtime::load(config.runtime.library.as_deref())?, execution_mode, input_kind };
    let last_good_dir = config.store.data_dir.join(LAST_GOOD_MODEL_DIR);

    let configured = files.and_then(|files| loader.load_configured(&files, config, &last_good_dir));
    let failure = match &configured {
        Ok((_, ModelStatus { self_test: Ok(_), .. })) => return configured,
        Ok((_, ModelStatus { self_test: Err(failure), .. })) => failure.clone(),
        Err(error) => format!("{error:#}"),
    };

    // A copy of the configured model could pass only because the self-test checks the expected detections for the
    // built-in model and not for its copy.
    let configured_id = configured.as_ref().ok().map(|(model, _)| model.id);
    if let Ok((model, state)) = loader.load_last_good(&last_good_dir, config)
        && Some(model.id) != configured_id
    {
        error!("the last good model, {}, stays in use, because the configured one failed: {failure}", state.id);
        return Ok((model, ModelStatus { fallback_reason: Some(failure), ..state }));
    }
    if configured.is_ok() {
        error!("the model failed its self-test: {failure}");
    }
    configured
}

impl ModelLoader {
    /// Loads the model in `files`, and saves a copy in `last_good_dir` if it passes its self-test.
    fn load_configured(
        &self,
        files: &ModelFiles,
        config: &Config,
        last_good_dir: &Path,
    ) -> Result<(Model, ModelStatus)> {
        let (model, state) = self.load_and_test(files, config)?;
        if state.self_test.is_ok() {
            let files_in_use = files.select_tier(model.provider, self.input_kind);
            if let Err(error) = save_last_good(last_good_dir, &files_in_use, config) {
                warn!("cannot keep a copy of the model: {error:#}");
            }
        }
        Ok((model, state))
    }

    fn load_last_good(&self, last_good_dir: &Path, config: &Config) -> Result<(Model, ModelStatus)> {
        let model_toml = fs::read_to_string(last_good_dir.join(MODEL_CONFIG_FILE))?;
        let config = Config { model: toml::from_str(&model_toml)?, ..config.clone() };
        let files = ModelFiles::read(config.model.path.as_deref())?;
        let (model, state) = self.load_and_test(&files, &config)?;
        ensure!(state.self_test.is_ok(), "the last good model failed its self-test");
        Ok((model, state))
    }

    /// A failed self-test is not an error here: it is recorded in `ModelStatus::self_test`.
    fn load_and_test(&self, files: &ModelFiles, config: &Config) -> Result<(Model, ModelStatus)> {
        let mut model = Model::load_with_runtime(&self.runtime, files, config, self.execution_mode, self.input_kind)?;
        require_defect_classes(&model.classes, config)?;
        let state = ModelStatus {
            self_test: run_self_test(&mut model, files, &config.model).map_err(|error| format!("{error:#}")),
            name: model.name.clone(),
            id: model.id.to_string(),
            provider: model.provider.name().into(),
            provider_reason: model.provider_reason.clone(),
            fallback_reason: None,
        };
        Ok((model, state))
    }
}

/// `MODEL_CONFIG_FILE` is replaced after the model's files are written, so that after a power loss it refers to a
/// complete copy, either the old one or the new one.
fn save_last_good(last_good_dir: &Path, files: &ModelFiles, config: &Config) -> Result<()> {
    let copy_dir = std::path::absolute(last_good_dir.join(files.compute_id().to_string()))?;
    let mut model_config = config.model.clone();
    model_config.path = Some(copy_dir.clone());
    let model_toml = toml::to_string(&model_config)?;
    let config_path = last_good_dir.join(MODEL_CONFIG_FILE);
    if fs::read_to_string(&config_path).is_ok_and(|saved_toml| saved_toml == model_toml) {
        return Ok(());
    }

    file_owner::create_dir_all(&copy_dir)?;
    for (file_name, onnx_bytes) in files.iter_named_files() {
        atomic_file::write_atomic(&copy_dir.join(file_name), onnx_bytes, atomic_file::MODE_0666)?;
    }
    atomic_file::write_atomic(&config_path, model_toml, atomic_file::MODE_0666)?;
    file_owner::chown_entries_to_parent_owner(&copy_dir)?;
    file_owner::chown_entries_to_parent_owner(last_good_dir)?;
    remove_other_copies(last_good_dir, &copy_dir)
}

fn remove_other_copies(last_good_dir: &Path, current_copy_dir: &Path) -> Result<()> {
    for entry in fs::read_dir(last_good_dir)?.flatten() {
        let path = entry.path();
        if path.is_dir() && path.file_name() != current_copy_dir.file_name() {
            fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}

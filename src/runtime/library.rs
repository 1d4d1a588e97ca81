//! Loads the ONNX Runtime shared library.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use ort::LoadDynamicError;
use ort::environment::Environment;
use ort::ep::{CUDA, ExecutionProvider, OpenVINO, TensorRT};
use tracing::warn;

use super::library_search::find_libraries;
use crate::config::Provider;

// Cargo unifies features, so any dependency could raise the required version above those available for a Jetson.
const _: () = assert!(ort::MINOR_VERSION == 17);

const INSTALL_HINT: &str = "install version 1.17 or later (`make setup`, or `pip install onnxruntime`), \
    or set runtime.library to the path of its libonnxruntime.so";

/// The loaded library. A process can load only one, and only once.
pub struct Runtime {
    pub environment: Environment,
    pub library_path: PathBuf,
    pub version: String,
    /// The providers compiled into the library, fastest first. Any of them may still fail on this computer.
    pub providers: Vec<Provider>,
}

impl Runtime {
    /// Loads `configured_path`, or else the path in `ORT_DYLIB_PATH`, or else the first usable installed library.
    pub fn load(configured_path: Option<&Path>) -> Result<Self> {
        let explicit_path =
            configured_path.map(Path::to_owned).or_else(|| env::var_os("ORT_DYLIB_PATH").map(PathBuf::from));
        if let Some(path) = explicit_path
            && !path.as_os_str().is_empty()
        {
            return Self::open(&path).map_err(|error| anyhow!("{error:#}; {INSTALL_HINT}"));
        }
        for path in find_libraries() {
            match Self::open(&path) {
                Ok(runtime) => return Ok(runtime),
                Err(error) => warn!("{error:#}"),
            }
        }
        bail!("no usable ONNX Runtime was found; {INSTALL_HINT}")
    }

    pub fn format_provider_names(&self) -> String {
        self.providers.iter().map(|provider| provider.name()).collect::<Vec<_>>().join(", ")
    }

    fn open(path: &Path) -> Result<Self> {
        let format_context = || format!("cannot use {} as ONNX Runtime", path.display());
        let library_path = path.canonicalize().with_context(format_context)?;
        // This must be the first call into `ort`: any other would load the library lazily and panic on failure.
        let builder = ort::init_from(&library_path).map_err(convert_load_error).with_context(format_context)?;
        let environment = builder.with_telemetry(false).build()?;
        environment.set_log_level(ort::logging::LogLevel::Fatal);
        let providers = list_compiled_providers()?;
        let version = parse_version(&library_path);
        Ok(Self { environment, library_path, version, providers })
    }
}

fn convert_load_error(error: LoadDynamicError) -> anyhow::Error {
    match error {
        LoadDynamicError::Dlopen { error, .. } => anyhow!(error),
        LoadDynamicError::BadVersion { version_str, .. } => anyhow!("unsupported version {version_str}"),
        _ => anyhow!("it does not export the ONNX Runtime API"),
    }
}

fn list_compiled_providers() -> Result<Vec<Provider>> {
    let mut providers = Vec::new();
    for provider in Provider::ALL {
        let is_compiled = match provider {
            Provider::TensorRt => TensorRT::is_available()?,
            Provider::Cuda => CUDA::is_available()?,
            Provider::OpenVino => OpenVINO::is_available()?,
            Provider::Cpu => true,
        };
        if is_compiled {
            providers.push(provider);
        }
    }
    Ok(providers)
}

/// `ort` does not expose the version string, but release builds have it in the file name, as in
/// `libonnxruntime.so.1.19.2`. Falls back to the library's build information.
fn parse_version(library_path: &Path) -> String {
    let file_name = library_path.file_name().unwrap_or_default().to_string_lossy();
    match file_name.split_once(".so.") {
        Some((_, version)) => version.to_owned(),
        None => ort::info().to_owned(),
    }
}

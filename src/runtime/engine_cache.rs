//! Caches each TensorRT engine in its own directory, because ONNX Runtime's cache key omits weights and shapes.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use tracing::{info, warn};

use crate::config;
use crate::system::file_owner;

/// The length of an engine directory's name, in hexadecimal digits.
const DIRECTORY_NAME_LENGTH: usize = 32;

/// Everything that an engine depends on.
#[derive(Clone, Copy)]
pub struct EngineKey<'a> {
    /// The content of the ONNX file.
    pub onnx_model: &'a [u8],
    pub precision: &'a str,
    /// The configured size for a model with a dynamic input shape. A static shape is part of `onnx_model`.
    pub input_size: Option<[u32; 2]>,
    pub runtime_version: &'a str,
    /// The result of [`describe_platform`].
    pub platform: &'a str,
}

impl EngineKey<'_> {
    /// The directory for this engine under `cache_dir`, named by a hash of the key.
    pub fn cache_path(&self, cache_dir: &Path) -> PathBuf {
        let parameters = format!("{:?}", (self.precision, self.input_size, self.runtime_version, self.platform));
        let hash = blake3::Hasher::new().update(self.onnx_model).update(parameters.as_bytes()).finalize();
        cache_dir.join("engines").join(&hash.to_hex()[..DIRECTORY_NAME_LENGTH])
    }
}

/// Identifies the hardware model, the Jetson Linux release, the NVIDIA driver and the installed TensorRT libraries.
pub fn describe_platform() -> String {
    let version_paths = ["/proc/device-tree/model", "/etc/nv_tegra_release", "/proc/driver/nvidia/version"];
    let versions = version_paths.map(|path| fs::read_to_string(path).ok());
    let library_paths: Vec<_> = glob::glob("/usr/lib/*/libnvinfer.so.*").into_iter().flatten().flatten().collect();
    format!("{versions:?} {library_paths:?}")
}

/// Calls `load` on `engine_directory` if that exists. If it does not, or `load` fails, builds the engine by calling
/// `load` on an empty directory, in which a successful call must leave a complete engine.
pub fn load_or_build<T>(engine_directory: &Path, mut load: impl FnMut(&Path) -> Result<T>) -> Result<T> {
    if engine_directory.exists() {
        match load(engine_directory) {
            Ok(loaded) => return Ok(loaded),
            Err(error) => warn!("the cached TensorRT engine is unusable and will be rebuilt: {error:#}"),
        }
        fs::remove_dir_all(engine_directory)?;
    }
    // The directory gets its final name last, so that an interrupted build is never taken for a complete engine.
    let build_directory = engine_directory.with_extension("building");
    if build_directory.exists() {
        fs::remove_dir_all(&build_directory)?;
    }
    file_owner::create_dir_all(&build_directory)
        .with_context(|| format!("cannot create {}; set runtime.cache_dir", build_directory.display()))?;
    info!("building a TensorRT engine, once; on a Jetson this can take ten minutes");
    let loaded = load(&build_directory)?;
    file_owner::chown_entries_to_parent_owner(&build_directory)?;
    fs::rename(&build_directory, engine_directory)?;
    Ok(loaded)
}

/// Returns `runtime.cache_dir`, or else systemd's `CACHE_DIRECTORY`, or else a directory in the user's cache.
pub fn resolve_cache_dir(config: &config::Runtime) -> Result<PathBuf> {
    if let Some(directory) = &config.cache_dir {
        return Ok(directory.clone());
    }
    if let Some(directory) = env::var_os("CACHE_DIRECTORY") {
        return Ok(directory.into());
    }
    let user_cache_dir = match env::var_os("XDG_CACHE_HOME") {
        Some(directory) => PathBuf::from(directory),
        None => env::home_dir()
            .context("no cache directory for TensorRT engines: the home directory is unknown; set runtime.cache_dir")?
            .join(".cache"),
    };
    Ok(user_cache_dir.join("pylonwatch"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::os::unix::fs::{MetadataExt, chown};

    use anyhow::{bail, ensure};

    use super::*;

    #[test]
    fn cache_path_depends_on_every_key_field() {
        let key = EngineKey {
            onnx_model: &[1, 2],
            precision: "fp16",
            input_size: None,
            runtime_version: "1.20.1",
            platform: "orin",
        };
        let distinct_keys = [
            key,
            EngineKey { onnx_model: &[1, 3], ..key },
            EngineKey { precision: "fp32", ..key },
            EngineKey { input_size: Some([640, 384]), ..key },
            EngineKey { input_size: Some([384, 640]), ..key },
            EngineKey { runtime_version: "1.23.0", ..key },
            EngineKey { platform: "xavier", ..key },
        ];
        let cache_dir = Path::new("cache");
        let paths: HashSet<_> = distinct_keys.iter().map(|key| key.cache_path(cache_dir)).collect();
        assert_eq!(paths.len(), distinct_keys.len());
        assert!(paths.contains(&key.cache_path(cache_dir)), "an equal key has the same path");
    }

    #[test]
    fn engine_files_get_the_cache_owner_even_after_an_interrupted_build() {
        let cache_dir = tempfile::tempdir().unwrap();
        // This fails unless the test runs as root, but only root can create files in another user's directory.
        chown(cache_dir.path(), Some(54_321), None).ok();
        let get_owner = |path: &str| cache_dir.path().join(path).metadata().unwrap().uid();
        let engine_directory = cache_dir.path().join("engines/key");

        load_or_build::<()>(&engine_directory, |_| bail!("interrupted")).unwrap_err();
        assert_eq!(["engines", "engines/key.building"].map(get_owner), [get_owner("."); 2]);

        load_or_build(&engine_directory, |directory| Ok(fs::write(directory.join("plan"), "valid")?)).unwrap();
        assert_eq!(["engines/key", "engines/key/plan"].map(get_owner), [get_owner("."); 2]);
    }

    #[test]
    fn unusable_cached_engine_is_deleted_and_rebuilt_once() {
        let cache_dir = tempfile::tempdir().unwrap();
        let engine_directory = cache_dir.path().join("engine");
        fs::create_dir(&engine_directory).unwrap();
        fs::write(engine_directory.join("plan"), "corrupt").unwrap();
        let mut load_count = 0;
        let mut load_engine = |directory: &Path| {
            load_count += 1;
            match fs::read_to_string(directory.join("plan")) {
                Ok(plan) => ensure!(plan == "valid"),
                Err(_) => fs::write(directory.join("plan"), "valid")?,
            }
            Ok(load_count)
        };
        assert_eq!(load_or_build(&engine_directory, &mut load_engine).unwrap(), 2);
        assert_eq!(load_or_build(&engine_directory, &mut load_engine).unwrap(), 3);

        let mut attempt_count = 0;
        let result: Result<()> = load_or_build(&engine_directory, |_| {
            attempt_count += 1;
            bail!("no GPU")
        });
        assert!(result.is_err());
        assert_eq!(attempt_count, 2);
        assert!(!engine_directory.exists());
    }
}

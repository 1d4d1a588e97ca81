//! `pylonwatch adopt-runtime`: installs the ONNX Runtime libraries from a Python wheel.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use super::command::Command;
use super::flags::apply_flag;
use super::help::format_examples;
use crate::config::Config;
use crate::runtime::{Runtime, USER_RUNTIME_DIR};

/// The file name prefix of the main library and of the execution providers' libraries.
const LIBRARY_PREFIX: &str = "libonnxruntime";
/// The main library's file name, without its version suffix.
const MAIN_LIBRARY_PREFIX: &str = "libonnxruntime.so";
const MAX_LIBRARY_BYTES: u64 = 4 << 30;
/// Readable by the service's user.
const LIBRARY_MODE: u32 = 0o644;

/// Install a GPU build of ONNX Runtime from a Python wheel
#[derive(Args)]
#[command(after_help = format_examples(&[
    "sudo pylonwatch adopt-runtime onnxruntime_gpu-1.19.0-cp310-cp310-linux_aarch64.whl",
]))]
pub struct InstallRuntimeArgs {
    /// An onnxruntime .whl file, version 1.19 or later
    wheel: PathBuf,
    /// Installation directory for the libraries [default: /usr/local/lib/pylonwatch]
    #[arg(long = "into", value_name = "DIRECTORY")]
    install_directory: Option<PathBuf>,
}

impl Command for InstallRuntimeArgs {
    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.runtime.adopt_into, &self.install_directory);
    }

    /// Extracts to a staging directory, so that the previous installation is kept unless the new libraries load.
    fn run(&self, config: Config) -> Result<()> {
        let configured_directory = config.runtime.adopt_into.as_deref().unwrap_or(Path::new(USER_RUNTIME_DIR));
        let install_directory = std::path::absolute(configured_directory)?;
        let staging_directory = fs::create_dir_all(&install_directory)
            .and_then(|()| tempfile::tempdir_in(&install_directory))
            .with_context(|| format!("cannot write to {}; use sudo", install_directory.display()))?;

        let library_names = extract_libraries(&self.wheel, staging_directory.path())
            .with_context(|| format!("cannot read the wheel {}", self.wheel.display()))?;
        let runtime = load_staged_runtime(&self.wheel, staging_directory.path(), &library_names)?;

        for name in &library_names {
            fs::rename(staging_directory.path().join(name), install_directory.join(name))?;
        }
        remove_stale_libraries(&install_directory, &library_names)?;

        writeln!(
            io::stdout(),
            "ONNX Runtime {} is now in {}, with these providers: {}",
            runtime.version,
            install_directory.display(),
            runtime.format_provider_names()
        )?;
        Ok(())
    }
}

/// Extracts the ONNX Runtime libraries in `wheel` directly into `output_directory`, and returns their file names.
fn extract_libraries(wheel: &Path, output_directory: &Path) -> Result<Vec<PathBuf>> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    let mut library_names = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let library_path = entry.enclosed_name().filter(|path| is_runtime_library(path));
        let Some(name) = library_path.as_deref().and_then(Path::file_name) else { continue };
        ensure!(
            entry.size() <= MAX_LIBRARY_BYTES,
            "{} has {} bytes, over the limit of 4 GiB",
            name.display(),
            entry.size()
        );
        let mut file = File::create(output_directory.join(name))?;
        io::copy(&mut entry, &mut file)?;
        file.set_permissions(Permissions::from_mode(LIBRARY_MODE))?;
        file.sync_all()?;
        library_names.push(name.into());
    }
    Ok(library_names)
}

/// Loads the main library among `library_names`, which were extracted from `wheel` to `staging_directory`.
fn load_staged_runtime(wheel: &Path, staging_directory: &Path, library_names: &[PathBuf]) -> Result<Runtime> {
    let wheel = wheel.display();
    let main_library = library_names
        .iter()
        .find(|name| name.to_string_lossy().starts_with(MAIN_LIBRARY_PREFIX))
        .with_context(|| format!("{wheel} holds no {MAIN_LIBRARY_PREFIX}; use a wheel of version 1.19 or later"))?;
    Runtime::load(Some(&staging_directory.join(main_library)))
        .map_err(|error| anyhow!("{wheel} does not load here; use the wheel for this JetPack version ({error:#})"))
}

/// Removes the ONNX Runtime libraries in `directory` that are not among `current_names`.
fn remove_stale_libraries(directory: &Path, current_names: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        let name = PathBuf::from(entry.file_name());
        if is_runtime_library(&name) && !current_names.contains(&name) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn is_runtime_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(LIBRARY_PREFIX))
}

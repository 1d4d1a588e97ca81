//! Finds the installed copies of `libonnxruntime.so`, in the locations that `docs/reference/models.md` lists.

use std::env;
use std::path::{Path, PathBuf};

/// Where `adopt-runtime` installs a GPU build by default. The package manager does not modify this directory.
pub const USER_RUNTIME_DIR: &str = "/usr/local/lib/pylonwatch";

/// Returns the library paths in order of preference: by the providers installed with each, then by location.
pub fn find_libraries() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for directory_pattern in list_directory_patterns() {
        if let Ok(matches) = glob::glob(&format!("{directory_pattern}/libonnxruntime.so*")) {
            paths.extend(matches.flatten());
        }
    }
    // A Jetson often has a CPU-only build in addition to its GPU build. The sort is stable, and `false` sorts first.
    paths.sort_by_cached_key(|path| ["tensorrt", "cuda", "openvino"].map(|name| !has_provider_library(path, name)));
    paths
}

fn has_provider_library(library_path: &Path, provider_name: &str) -> bool {
    library_path.with_file_name(format!("libonnxruntime_providers_{provider_name}.so")).exists()
}

/// Returns glob patterns for the directories to search, in order. The working directory is never searched.
fn list_directory_patterns() -> Vec<String> {
    let mut patterns = vec![USER_RUNTIME_DIR.to_owned()];

    if let Ok(executable) = env::current_exe()
        && let Some(binary_directory) = executable.parent()
    {
        patterns.push(escape_path(binary_directory));
        patterns.push(escape_path(&binary_directory.join("../lib/pylonwatch")));
        if let Some(checkout) = find_checkout(binary_directory) {
            patterns.push(format_wheel_pattern(&escape_path(&checkout.join(".venv"))));
        }
    }

    let linker_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let linker_directories = env::split_paths(&linker_path).filter(|directory| directory.is_absolute());
    patterns.extend(linker_directories.map(|directory| escape_path(&directory)));
    patterns.extend(["/usr/local/lib", "/usr/lib"].map(String::from));

    patterns.extend(list_python_prefixes().iter().map(|prefix| format_wheel_pattern(&escape_path(prefix))));
    if let Some(home) = env::home_dir() {
        patterns.push(format_wheel_pattern(&format!("{}/.pyenv/versions/*", escape_path(&home))));
    }
    patterns
}

/// Returns the source checkout if `binary_directory` is `target/PROFILE` or `target/TRIPLE/PROFILE` inside one.
fn find_checkout(binary_directory: &Path) -> Option<&Path> {
    binary_directory.ancestors().take(3).find(|directory| directory.ends_with("target"))?.parent()
}

/// Returns pip's installation prefixes: the active environment's, the user's, the system's, and that of the first
/// `python3` on `PATH`.
fn list_python_prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from).collect();
    if let Some(home) = env::home_dir() {
        prefixes.push(home.join(".local"));
    }
    prefixes.extend(["/usr/local", "/usr"].map(PathBuf::from));
    let search_path = env::var_os("PATH").unwrap_or_default();
    let python_directory =
        env::split_paths(&search_path).find(|directory| directory.is_absolute() && directory.join("python3").exists());
    prefixes.extend(python_directory.map(|directory| directory.join("..")));
    prefixes
}

/// Matches the `onnxruntime` wheel's library directory under `prefix_pattern`. Distributions differ in using `lib`
/// or `lib64`, and `site-packages` or `dist-packages`.
fn format_wheel_pattern(prefix_pattern: &str) -> String {
    format!("{prefix_pattern}/lib*/python3*/*-packages/onnxruntime/capi")
}

fn escape_path(path: &Path) -> String {
    glob::Pattern::escape(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheel_pattern_matches_the_standard_package_directories() {
        let pattern = glob::Pattern::new(&format_wheel_pattern(&escape_path(Path::new("/env[1]")))).unwrap();
        for directory in ["lib/python3.11/site-packages", "lib/python3/dist-packages", "lib64/python3.13/site-packages"]
        {
            assert!(pattern.matches(&format!("/env[1]/{directory}/onnxruntime/capi")), "{directory}");
        }
    }
}

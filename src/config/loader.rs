//! Reads a configuration file and merges its drop-in files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use toml::{Table, Value};

use super::{Config, read_device_id};
use crate::system::limited_read::read_limited;

/// The configuration file of the systemd service, which the Debian package installs.
pub const SYSTEM_CONFIG_PATH: &str = "/etc/pylonwatch/pylonwatch.toml";
const MAX_FILE_SIZE_MIB: u64 = 1;
const AIRFRAME_FILE_PREFIX: &str = "airframe-";

impl Config {
    /// Reads `path`, then `PATH.d/*.toml` in order of name, and last this device's airframe file. Later files override
    /// earlier ones. The airframe files of other devices are skipped, so that one disk image serves a fleet.
    pub fn load(path: &Path) -> Result<Self> {
        let drop_in_paths = list_drop_ins(path)?;
        let mut table = read_table(path)?;
        for drop_in_path in drop_in_paths {
            merge_tables(&mut table, read_table(&drop_in_path)?);
        }
        Ok(table.try_into()?)
    }

    /// Returns `PATH.d/airframe-DEVICE_ID.toml`, the drop-in of `path` that applies to this device only.
    pub fn airframe_config_path(path: &Path) -> PathBuf {
        get_drop_in_directory(path).join(format!("{AIRFRAME_FILE_PREFIX}{}.toml", read_device_id()))
    }
}

fn get_drop_in_directory(config_path: &Path) -> PathBuf {
    config_path.with_added_extension("d")
}

/// Lists the drop-ins of `config_path` that apply to this device, in merge order.
fn list_drop_ins(config_path: &Path) -> Result<Vec<PathBuf>> {
    let directory = get_drop_in_directory(config_path);
    if !directory.exists() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(&directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| is_fleet_drop_in(path)).collect();
    paths.sort();

    let airframe_path = Config::airframe_config_path(config_path);
    if airframe_path.exists() {
        paths.push(airframe_path);
    }
    Ok(paths)
}

/// Whether `path` applies to every device: a TOML file that is neither hidden nor an airframe file.
fn is_fleet_drop_in(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".toml") && !name.starts_with(AIRFRAME_FILE_PREFIX) && !name.starts_with('.')
}

fn read_table(path: &Path) -> Result<Table> {
    let text = read_text(path)
        .with_context(|| format!("cannot read the configuration file {}; check --config", path.display()))?;
    parse_table(&text).map_err(|error| {
        let error_offset = error.span().map_or(0, |span| span.start);
        let line_number = text[..error_offset].matches('\n').count() + 1;
        anyhow!("{} line {line_number}: {}; see docs/reference/settings.md", path.display(), error.message())
    })
}

fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8(read_limited(path, MAX_FILE_SIZE_MIB)?)?)
}

fn parse_table(text: &str) -> Result<Table, toml::de::Error> {
    // Keys and types are checked for each file, because an error in the merged table would have no line number.
    toml::from_str::<Config>(text)?;
    text.parse()
}

/// Merges nested tables recursively. Any other value in `overrides` replaces the one in `base`.
fn merge_tables(base: &mut Table, overrides: Table) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base_table)), Value::Table(override_table)) => merge_tables(base_table, override_table),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

//! The configuration, which mirrors the TOML file: a struct is a table, and a field's name is its key.
//!
//! `docs/reference/settings.md` is the user's reference for the keys.

mod commands;
mod device_id;
mod inspection;
mod loader;
mod provider;
mod simulate;
mod validation;

use serde::Deserialize;

pub use commands::{Detect, Eval, Export, ExportFormat, ExportRows, OutputOptions, Pair, Replay};
pub use device_id::read_device_id;
pub use inspection::{Camera, Ground, Inspection, Layout, Line, Mavlink, Model, Runtime, Store};
pub use loader::SYSTEM_CONFIG_PATH;
pub use provider::{Provider, ProviderChoice};
pub use simulate::{Degradation, FlightKind, Gnss, OptionalInput, Simulate};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub camera: Camera,
    pub model: Model,
    pub runtime: Runtime,
    pub mavlink: Mavlink,
    pub ground: Ground,
    pub pair: Pair,
    pub store: Store,
    pub line: Line,
    pub inspection: Inspection,
    pub replay: Replay,
    pub detect: Detect,
    pub eval: Eval,
    pub export: Export,
    pub coverage: OutputOptions,
    pub doctor: OutputOptions,
    pub status: OutputOptions,
    pub simulate: Simulate,
}

impl Config {
    /// Hashes the values that the daemon uses, so that `doctor` can detect a daemon with an outdated configuration.
    /// `store.data_dir` is excluded, because different paths can name the same directory.
    pub fn compute_digest(&self) -> String {
        let Self { camera, model, runtime, mavlink, ground, store, line, inspection, .. } = self;
        let daemon_values =
            (camera, model, runtime, mavlink, ground, line, inspection, store.quota_mb, store.min_free_mb);
        blake3::hash(format!("{daemon_values:?}").as_bytes()).to_string()
    }
}

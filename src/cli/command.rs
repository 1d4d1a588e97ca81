//! The interface of a command, and the start-up sequence that precedes its `run`.

use std::path::Path;

use anyhow::Result;

use crate::config::{Config, SYSTEM_CONFIG_PATH};
use crate::system::file_owner::reject_root_user;
use crate::system::logging::init_logging;

const DEFAULT_LOG_FILTER: &str = "pylonwatch=info";

/// Implemented by the arguments of each command that requires a valid configuration, which is all but `doctor`.
pub trait Command {
    /// Whether the command reads the systemd service's configuration file when `--config` is absent.
    const USES_SYSTEM_CONFIG: bool = false;
    /// Whether the command writes records to `store.data_dir`, which root must not do in a service user's directory.
    const WRITES_RECORDS: bool = false;

    /// Overwrites the values in `config` for which a flag was given.
    fn override_config(&self, _config: &mut Config) {}

    /// Does the command's work. `config` includes the flags and has been validated.
    fn run(&self, config: Config) -> Result<()>;

    /// Starts logging, builds the configuration from the defaults, the file and the flags, and calls `run`.
    /// `config_flag` is the value of `--config`.
    fn execute(&self, config_flag: Option<&Path>) -> Result<()> {
        init_logging(DEFAULT_LOG_FILTER);
        let config_path = if Self::USES_SYSTEM_CONFIG { config_flag.or_else(find_system_config) } else { config_flag };
        let mut config = load_config(config_path)?;
        self.override_config(&mut config);
        config.validate()?;
        if Self::WRITES_RECORDS {
            reject_root_user(&config.store.data_dir)?;
        }
        self.run(config)
    }
}

/// Returns the path of the systemd service's configuration file, if that exists.
pub fn find_system_config<'a>() -> Option<&'a Path> {
    let path = Path::new(SYSTEM_CONFIG_PATH);
    path.exists().then_some(path)
}

/// Returns the defaults if `config_path` is `None`.
pub fn load_config(config_path: Option<&Path>) -> Result<Config> {
    match config_path {
        Some(path) => Config::load(path),
        None => Ok(Config::default()),
    }
}

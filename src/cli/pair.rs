//! `pylonwatch pair`: creates the ground station's credentials, and prints how to use them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::command::Command;
use super::flags::{DataDirFlag, apply_flag};
use super::help::format_examples;
use crate::config::Config;
use crate::ground::Pairing;

const DEFAULT_CREDENTIAL_FILE: &str = "drone-credential.toml";

/// Create the credentials that drones and browsers need to reach a ground station over a network
#[derive(Args)]
#[command(after_help = format_examples(&["pylonwatch pair --data-dir job -o drone-credential.toml"]))]
pub struct PairArgs {
    /// Output file for the drones' credential [default: drone-credential.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Create new credentials, which revokes the existing ones
    #[arg(long)]
    renew: bool,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for PairArgs {
    const WRITES_RECORDS: bool = true;

    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.pair.output, &self.output);
        config.pair.renew |= self.renew;
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let data_dir = &config.store.data_dir;
        // Reusing the existing credentials lets another drone be added without revoking the others.
        let existing_pairing = if config.pair.renew { None } else { Pairing::read(data_dir)? };
        let pairing = match existing_pairing {
            Some(pairing) => pairing,
            None => Pairing::create(data_dir)?,
        };
        let credential_path = config.pair.output.as_deref().unwrap_or(Path::new(DEFAULT_CREDENTIAL_FILE));
        pairing.write_credential(credential_path)?;

        writeln!(
            io::stdout(),
            "Start, or restart, the station:\n  pylonwatch ground --listen 0.0.0.0:8700 --data-dir {data_dir}\n\
             Copy {file} to each drone, and add to its `run`:\n  --ground https://THIS-COMPUTER:8700 --credential {file}\n\
             Open the page, accepting the station's own certificate once:\n  https://THIS-COMPUTER:8700/?key={ui_token}",
            data_dir = data_dir.display(),
            file = credential_path.display(),
            ui_token = pairing.ui_token
        )?;
        Ok(())
    }
}

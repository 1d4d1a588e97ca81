//! `pylonwatch prepare`: loads the model as the daemon does, which runs its self-test and caches any TensorRT engine.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use clap::Args;

use super::command::Command;
use super::flags::{DataDirFlag, ModelFlags};
use super::help::format_examples;
use crate::config::Config;
use crate::daemon::load_model_with_fallback;
use crate::detect::{ExecutionMode, InputKind};

/// Run the model's self-test, and build its TensorRT engine before the first flight
#[derive(Args)]
#[command(after_help = format_examples(&["sudo pylonwatch prepare"]))]
pub struct PrepareArgs {
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for PrepareArgs {
    const USES_SYSTEM_CONFIG: bool = true;

    fn override_config(&self, config: &mut Config) {
        self.model.override_config(config);
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let (_, model_state) = load_model_with_fallback(&config, ExecutionMode::Latency, InputKind::Video)?;
        // After a fallback, `self_test` describes the last good model and not the configured one.
        let self_test = match model_state.fallback_reason {
            Some(reason) => Err(reason),
            None => model_state.self_test,
        };
        let summary = self_test.map_err(|reason| anyhow!("the model failed: {reason}"))?;
        writeln!(io::stdout(), "The model {} is ready on {}, and {summary}.", model_state.name, model_state.provider)?;
        Ok(())
    }
}

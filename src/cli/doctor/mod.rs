//! `pylonwatch doctor`: checks a drone from end to end, and prints the results.

mod checks;
mod devices;
mod probe;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use super::command::{find_system_config, load_config};
use super::flags::DaemonFlags;
use super::help::format_examples;
use crate::config::Config;
use crate::system::logging::init_logging;

/// The check results replace the log lines of a temporary daemon.
const DEFAULT_LOG_FILTER: &str = "off";

/// Check this drone from end to end, and print a remedy for each failed check
#[derive(Args)]
#[command(after_help = format_examples(&[
    "sudo pylonwatch doctor",
    "pylonwatch doctor --source /dev/video0 --mavlink serial:/dev/ttyTHS1:921600 --json",
]))]
pub struct DoctorArgs {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    daemon: DaemonFlags,
}

impl DoctorArgs {
    /// `config_flag` is the value of `--config`. Unlike the implementers of the `Command` trait, `doctor` continues
    /// with an invalid configuration, which it reports as a failed check.
    pub fn run(&self, config_flag: Option<&Path>) -> Result<()> {
        init_logging(DEFAULT_LOG_FILTER);
        let config_path = config_flag.or_else(find_system_config);
        let (mut config, load_result) = match load_config(config_path) {
            Ok(config) => (config, Ok(())),
            Err(error) => (Config::default(), Err(error)),
        };
        config.doctor.json |= self.json;
        self.daemon.override_config(&mut config);

        let probe_result = load_result.and_then(|()| config.validate()).and_then(|()| probe::probe_daemon(&config));
        let mut results = vec![checks::check_config(config_path, probe_result.as_ref().err())];
        if let Ok(probe) = &probe_result {
            results.extend(checks::run_daemon_checks(&config, config_path, probe));
        }
        results.extend(config.line.towers.as_deref().map(|path| checks::check_tower_list(&config, path)));

        if config.doctor.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&results)?)?;
        } else {
            print_results(&results)?;
        }
        let failure_count = results.iter().filter(|result| !result.passed).count();
        ensure!(failure_count == 0, "{failure_count} of {} checks failed", results.len());
        Ok(())
    }
}

#[derive(Serialize)]
struct CheckResult {
    #[serde(rename = "check")]
    name: &'static str,
    #[serde(rename = "pass")]
    passed: bool,
    /// The state that the check observed.
    #[serde(rename = "found")]
    detail: String,
    /// `None` if the check passed.
    remedy: Option<String>,
}

impl CheckResult {
    /// Discards `remedy` if the check passed.
    fn new(name: &'static str, passed: bool, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        let remedy = if passed { None } else { Some(remedy.into()) };
        Self { name, passed, detail: detail.into(), remedy }
    }
}

fn print_results(results: &[CheckResult]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    for CheckResult { name, passed, detail, remedy } in results {
        let outcome = if *passed { "pass" } else { "FAIL" };
        writeln!(output, "{outcome}  {name:13}{detail}")?;
        if let Some(remedy) = remedy {
            // Indented to the column of `detail`.
            writeln!(output, "{:19}-> {remedy}", "")?;
        }
    }
    Ok(())
}

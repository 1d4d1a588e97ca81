//! Obtains the status that `doctor` checks, from the running daemon or else from a temporary one.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

use crate::camera::Source;
use crate::cli::run::{parse_autopilot_address, parse_camera_source};
use crate::cli::signals::block_on_with_signals;
use crate::config::Config;
use crate::daemon::{self, ControlRequest, DaemonStatus, RunMode, send_request};
use crate::mav::Address;

/// The uptime that a daemon needs to connect to the camera, negotiate the telemetry rates, and measure both.
const WARMUP_S: f64 = 6.0;
/// The time after the model has loaded that a daemon needs to measure the analysis rate.
const MEASUREMENT_WINDOW_S: f64 = 3.0;
const TEST_ALERT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct DaemonProbe {
    /// Taken after the warm-up and the test alert.
    pub status: DaemonStatus,
    /// True if the daemon was already running, and false if `doctor` started a temporary one.
    pub is_service: bool,
}

pub fn probe_daemon(config: &Config) -> Result<DaemonProbe> {
    let source = parse_camera_source(config)?;
    let address = parse_autopilot_address(config)?;
    let data_dir = &config.store.data_dir;
    let is_service = send_request(data_dir, ControlRequest::Status)?.is_some();
    let status = if is_service { poll_daemon(data_dir)? } else { poll_temporary_daemon(config, source, address)? };
    Ok(DaemonProbe { status, is_service })
}

fn poll_temporary_daemon(config: &Config, source: Source, address: Address) -> Result<DaemonStatus> {
    // A temporary data directory keeps detections made during the check out of the real findings.
    let temp_directory = tempfile::tempdir()?;
    let data_dir = temp_directory.path().to_owned();
    let mut config = config.clone();
    config.store.data_dir = data_dir.clone();
    block_on_with_signals(async |shutdown| {
        tokio::select! {
            // The daemon is polled first, and has bound its control socket when it first yields. The async block
            // defers `spawn_blocking` until then.
            biased;
            daemon_result = daemon::run(config, source, address, RunMode::Diagnosis, shutdown) => {
                daemon_result?;
                bail!("interrupted before the checks finished")
            }
            poll_result = async { spawn_blocking(move || poll_daemon(&data_dir)).await } => poll_result?,
        }
    })
}

fn poll_daemon(data_dir: &Path) -> Result<DaemonStatus> {
    wait_for_warmup(data_dir)?;
    send_test_alert(data_dir)
}

/// Blocks until the daemon has finished loading the model and has measured its rates.
fn wait_for_warmup(data_dir: &Path) -> Result<()> {
    let mut required_uptime_s = WARMUP_S;
    let mut has_printed_notice = false;
    loop {
        let status = request_status(data_dir, ControlRequest::Status)?;
        let is_model_loading = status.model.is_none();
        if is_model_loading {
            required_uptime_s = required_uptime_s.max(status.uptime_s + MEASUREMENT_WINDOW_S);
            if status.uptime_s > WARMUP_S && !has_printed_notice {
                eprintln!("Waiting for the model. Building a TensorRT engine can take ten minutes.");
                has_printed_notice = true;
            }
        } else if status.uptime_s >= required_uptime_s {
            return Ok(());
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Returns the daemon's status once the alert is acknowledged, the radio link is closed, or the timeout has expired.
fn send_test_alert(data_dir: &Path) -> Result<DaemonStatus> {
    let started_at = Instant::now();
    let mut status = request_status(data_dir, ControlRequest::TestAlert)?;
    while status.radio.is_open && !status.radio.is_test_acknowledged && started_at.elapsed() < TEST_ALERT_TIMEOUT {
        thread::sleep(POLL_INTERVAL);
        status = request_status(data_dir, ControlRequest::Status)?;
    }
    Ok(status)
}

/// Sends `request` to a daemon that must be running. The response to every request is the status.
fn request_status(data_dir: &Path, request: ControlRequest) -> Result<DaemonStatus> {
    send_request(data_dir, request)?.context("the daemon has stopped; see `journalctl -u pylonwatch`")
}

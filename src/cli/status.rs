//! `pylonwatch status`: queries the running daemon through its control socket, and prints its status.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::command::Command;
use super::flags::DataDirFlag;
use super::help::format_examples;
use crate::config::Config;
use crate::daemon::status::{DiskStatus, FrameStatus, NetworkStatus, RadioStatus, StageLatency, TelemetryStatus};
use crate::daemon::{ControlRequest, DaemonStatus, send_request};

/// Show the running daemon's faults, frame rates, latency, links and disk usage
#[derive(Args)]
#[command(after_help = format_examples(&["sudo pylonwatch status", "pylonwatch status --data-dir job --json"]))]
pub struct StatusArgs {
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for StatusArgs {
    const USES_SYSTEM_CONFIG: bool = true;

    fn override_config(&self, config: &mut Config) {
        config.status.json |= self.json;
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let data_dir = &config.store.data_dir;
        let status = send_request(data_dir, ControlRequest::Status)?.with_context(|| {
            format!("no daemon is running on {}; see `systemctl status pylonwatch`", data_dir.display())
        })?;
        if config.status.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&status)?)?;
        } else {
            print_status(&status, config.store.quota_mb)?;
        }
        Ok(())
    }
}

fn print_status(status: &DaemonStatus, quota_mb: u32) -> io::Result<()> {
    print_row("State", &describe_state(status))?;
    print_row("Running", &format!("{:.0} s, with {} defects so far", status.uptime_s, status.defect_count))?;
    print_row("Model", &describe_model(status))?;
    print_frame_rows(&status.frames)?;
    print_row("Autopilot", &describe_telemetry(&status.telemetry))?;
    print_row("Radio", &describe_radio(&status.radio))?;
    if let Some(network) = &status.network {
        print_row("Network", &describe_network(network))?;
    }
    let DiskStatus { free_mb, used_mb, .. } = status.disk;
    print_row("Disk", &format!("{used_mb} MB used of {quota_mb}, {free_mb} MB free"))?;
    match status.temperature_c {
        Some(temperature_c) => print_row("Temperature", &format!("{temperature_c:.0} °C")),
        None => print_row("Temperature", "no sensor"),
    }
}

fn print_frame_rows(frames: &FrameStatus) -> io::Result<()> {
    match &frames.camera_fault {
        Some(fault) => print_row("Camera", fault)?,
        None => print_row("Camera", &format!("{:.1} frames/s", frames.input_fps))?,
    }
    let FrameStatus { analysed_fps, analysed_count, dropped_count, .. } = frames;
    print_row(
        "Analysis",
        &format!("{analysed_fps:.1} frames/s; {analysed_count} analysed and {dropped_count} dropped so far"),
    )?;
    for (index, StageLatency { stage, median, p99 }) in frames.latency_ms.iter().enumerate() {
        let label = if index == 0 { "Latency" } else { "" };
        print_row(label, &format!("{stage:24}{median:6.1} ms median,{p99:7.1} ms at the 99th percentile"))?;
    }
    Ok(())
}

fn print_row(label: &str, text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{label:12}{text}")
}

fn describe_state(status: &DaemonStatus) -> String {
    if status.faults.is_empty() {
        return "inspecting".to_owned();
    }
    let descriptions: Vec<_> = status.faults.iter().map(|fault| fault.description()).collect();
    descriptions.join("; ")
}

fn describe_model(status: &DaemonStatus) -> String {
    match &status.model {
        Some(Ok(model)) => format!("{} ({}) on {}", model.name, model.id, model.provider),
        Some(Err(load_error)) => load_error.clone(),
        None => "loading; building a TensorRT engine can take ten minutes".to_owned(),
    }
}

fn describe_telemetry(telemetry: &TelemetryStatus) -> String {
    let TelemetryStatus { autopilot_system_id, attitude_hz, position_hz, .. } = telemetry;
    match autopilot_system_id {
        Some(system_id) => {
            format!("system {system_id}, attitude at {attitude_hz:.0} Hz, position at {position_hz:.0} Hz")
        }
        None => "no recent messages".to_owned(),
    }
}

fn describe_radio(radio: &RadioStatus) -> String {
    let connection_state = if radio.is_open { "open" } else { "closed" };
    format!("{connection_state}, {} to deliver", radio.backlog)
}

fn describe_network(network: &NetworkStatus) -> String {
    if network.is_connected {
        format!("up, {} to deliver", network.backlog.unwrap_or(0))
    } else {
        format!("down: {}", network.fault.as_deref().unwrap_or("connecting"))
    }
}

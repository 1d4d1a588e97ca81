//! The checks of `doctor`: the pass condition of each, and the remedy if it fails.

use std::path::Path;

use super::probe::DaemonProbe;
use super::{CheckResult, devices};
use crate::config::{Config, Provider, SYSTEM_CONFIG_PATH, read_device_id};
use crate::daemon::DaemonStatus;
use crate::daemon::status::{FrameStatus, ModelStatus, NetworkStatus, RadioStatus, TelemetryStatus};
use crate::formats::read::towers::{describe_missing_counts, read_tower_file};
use crate::store::DiskSpace;
use crate::types::Fault;

/// Below this rate, a string leaves the field of view before enough frames of it are analysed.
const MIN_FRAMES_PER_S: f64 = 4.5;
// Half of the message rates that the daemon requests from the autopilot.
const MIN_ATTITUDE_HZ: f64 = 10.0;
const MIN_POSITION_HZ: f64 = 5.0;
const BYTES_PER_MB: u64 = 1_000_000;

/// `error` is the reason, if any, why the configuration is invalid or the daemon could not be probed with it.
pub fn check_config(config_path: Option<&Path>, error: Option<&anyhow::Error>) -> CheckResult {
    let detail = match error {
        Some(error) => format!("{error:#}"),
        None => format!("board {}; {}", read_device_id(), describe_config_files(config_path)),
    };
    CheckResult::new("config", error.is_none(), detail, "correct that, and run doctor again for the other checks")
}

fn describe_config_files(config_path: Option<&Path>) -> String {
    let Some(config_path) = config_path else {
        return "no file, only flags".to_owned();
    };
    let airframe_path = Config::airframe_config_path(config_path);
    let preposition = if airframe_path.exists() { "with" } else { "without" };
    format!("{}, {preposition} {}", config_path.display(), airframe_path.display())
}

/// Runs every check that needs the daemon's status, in display order.
pub fn run_daemon_checks(config: &Config, config_path: Option<&Path>, probe: &DaemonProbe) -> Vec<CheckResult> {
    let status = &probe.status;
    let mut results = Vec::new();
    if let Some(result) = check_service(config, config_path, probe) {
        results.push(result);
    }
    match &status.model {
        Some(Ok(model)) => results.extend([check_runtime(config, model), check_self_test(model)]),
        Some(Err(load_error)) => results.push(CheckResult::new("runtime", false, load_error, "follow that advice")),
        None => {}
    }
    results.extend([
        check_camera(status),
        check_intrinsics(config_path, &status.frames),
        devices::check_permissions(config, probe),
        check_autopilot(config, status),
        check_pose_rate(&status.telemetry),
        check_gimbal(&status.telemetry),
        check_disk(config, probe),
        check_test_alert(&status.radio),
    ]);
    if let Some(network) = &status.network {
        results.push(check_network(network));
    }
    results
}

/// Checks that the service runs with the current configuration. Without this check, the others could pass on a drone
/// that will not inspect after its next boot. Returns `None` if no service is running or expected.
fn check_service(config: &Config, config_path: Option<&Path>, probe: &DaemonProbe) -> Option<CheckResult> {
    if probe.is_service {
        let is_current = probe.status.config_digest == config.compute_digest();
        let detail =
            if is_current { "running" } else { "running with other settings, which the lines below are about" };
        Some(CheckResult::new("service", is_current, detail, "sudo systemctl restart pylonwatch"))
    } else if config_path == Some(Path::new(SYSTEM_CONFIG_PATH)) {
        let remedy = "sudo systemctl enable --now pylonwatch; if it does not stay up, see `journalctl -u pylonwatch`";
        Some(CheckResult::new("service", false, "not running", remedy))
    } else {
        None
    }
}

/// Fails if the automatic provider selection fell back to the CPU although there is a GPU.
fn check_runtime(config: &Config, model: &ModelStatus) -> CheckResult {
    let is_on_cpu = Provider::ALL.iter().any(|provider| !provider.is_gpu() && provider.name() == model.provider);
    let is_gpu_unused = is_on_cpu && config.runtime.provider.0.is_none() && devices::has_gpu();
    CheckResult::new(
        "runtime",
        !is_gpu_unused,
        format!("on {}; {}", model.provider, model.provider_reason),
        "the GPU is idle: run `sudo pylonwatch adopt-runtime WHEEL` with the onnxruntime-gpu wheel for this JetPack",
    )
}

/// Fails unless the configured model is in use and passed its self-test on the reference image.
fn check_self_test(model: &ModelStatus) -> CheckResult {
    let passed = model.fallback_reason.is_none() && model.self_test.is_ok();
    let detail = match (&model.fallback_reason, &model.self_test) {
        (Some(reason), _) => format!("the last good model is in use: {reason}"),
        (None, Err(reason)) => reason.clone(),
        (None, Ok(summary)) => format!("the model {} {summary}", model.name),
    };
    CheckResult::new(
        "known image",
        passed,
        detail,
        "copy the model again, or remove model.path for the built-in one; on a GPU, try runtime.provider = \"cuda\"",
    )
}

fn check_camera(status: &DaemonStatus) -> CheckResult {
    let FrameStatus { camera_fault, input_fps, analysed_fps, .. } = &status.frames;
    if let Some(fault) = camera_fault {
        let remedy = "check its cable and camera.source; for a CSI camera, restart nvargus-daemon";
        return CheckResult::new("camera", false, fault, remedy);
    }
    if let Some(fault) = status.faults.iter().find(|fault| fault.is_video_fault()) {
        let remedy = "take off the lens cap, point it at a scene, and check camera.source";
        return CheckResult::new("camera", false, fault.description(), remedy);
    }
    // Without a model no frame is analysed, which the runtime check reports.
    let has_model = matches!(status.model, Some(Ok(_)));
    let frame_rate = if has_model { *analysed_fps } else { *input_fps };
    CheckResult::new(
        "camera",
        frame_rate >= MIN_FRAMES_PER_S,
        format!("{input_fps:.1} frames/s arrive and {analysed_fps:.1} are analysed"),
        "raise camera.frame_rate; if analysis is the slower, use the GPU and `sudo nvpmodel -m 0`",
    )
}

fn check_intrinsics(config_path: Option<&Path>, frames: &FrameStatus) -> CheckResult {
    let airframe_file = match config_path {
        Some(path) => Config::airframe_config_path(path).display().to_string(),
        None => "the settings".to_owned(),
    };
    CheckResult::new(
        "lens",
        frames.has_intrinsics,
        if frames.has_intrinsics { "known" } else { "unknown, so findings would be placed at the drone" },
        format!("set camera.horizontal_fov_deg or camera.calibration in {airframe_file}; zoom a zoom lens right out"),
    )
}

fn check_autopilot(config: &Config, status: &DaemonStatus) -> CheckResult {
    let address = config.mavlink.address.as_deref().unwrap_or_default();
    let system_id = status.telemetry.autopilot_system_id;
    let detail = match system_id {
        Some(system_id) => format!("system {system_id} on {address}"),
        None if status.radio.is_open => format!("{address} is open, and silent"),
        None => format!("{address} is not open"),
    };
    CheckResult::new(
        "autopilot",
        system_id.is_some(),
        detail,
        "check the wiring, that the baud rates match, and that the autopilot's port is set to MAVLink 2",
    )
}

fn check_pose_rate(telemetry: &TelemetryStatus) -> CheckResult {
    let TelemetryStatus { attitude_hz, position_hz, has_fix, .. } = *telemetry;
    // There is no GNSS fix indoors, and PX4 sends no position without one.
    let is_position_rate_acceptable = position_hz >= MIN_POSITION_HZ || !has_fix;
    let fix_note = if has_fix { "" } else { ", no fix yet" };
    CheckResult::new(
        "pose rate",
        attitude_hz >= MIN_ATTITUDE_HZ && is_position_rate_acceptable,
        format!("attitude at {attitude_hz:.0} Hz, position at {position_hz:.0} Hz{fix_note}"),
        "raise the port's baud rate, on PX4 also MAV_n_RATE, and keep other stations off that port",
    )
}

fn check_gimbal(telemetry: &TelemetryStatus) -> CheckResult {
    let TelemetryStatus { has_gimbal, has_orientation, .. } = *telemetry;
    let detail = match (has_gimbal, has_orientation) {
        (true, true) => "it reports its attitude",
        (true, false) => "it is silent, so findings would have no direction",
        (false, _) => "none is heard, so the camera is taken to be fixed; if it is not, set camera.has_gimbal",
    };
    let remedy = "check the gimbal's power, and its link to the autopilot";
    CheckResult::new("gimbal", has_orientation || !has_gimbal, detail, remedy)
}

fn check_disk(config: &Config, probe: &DaemonProbe) -> CheckResult {
    let data_dir = &config.store.data_dir;
    let min_free_mb = config.store.min_free_mb;
    let disk_space = DiskSpace::query(data_dir);
    let free_mb = disk_space.free_bytes / BYTES_PER_MB;
    // The daemon itself fills the disk down to `min_free_mb`, so 10% less is tolerated.
    let required_free_mb = u64::from(min_free_mb) * 9 / 10;
    // The service runs as another user, so this process's permissions say nothing about it.
    let is_writable =
        if probe.is_service { !probe.status.faults.contains(&Fault::WriteFailed) } else { disk_space.is_writable };
    let write_note = if is_writable { "" } else { ", where nothing can be saved" };
    CheckResult::new(
        "disk",
        is_writable && free_mb >= required_free_mb,
        format!("{free_mb} MB free for {}{write_note}", data_dir.display()),
        format!(
            "free {min_free_mb} MB: deliver by network, or import the folder on the ground and then empty it; \
             it has to be writable"
        ),
    )
}

fn check_test_alert(radio: &RadioStatus) -> CheckResult {
    const NAME: &str = "test alert";
    if radio.is_test_acknowledged {
        CheckResult::new(NAME, true, "acknowledged by the ground station", "")
    } else if radio.is_gcs_connected {
        let remedy = "run doctor with sudo, and `pylonwatch ground` behind a forwarder that passes frames both ways, \
                      with the same key";
        CheckResult::new(NAME, false, "sent, and a station is heard, but nothing acknowledged it", remedy)
    } else {
        let remedy = "connect the pilot's station and `pylonwatch ground`; both ports must forward \
                      (PX4: MAV_n_FORWARD; ArduPilot: SERIALn_OPTIONS or MAVn_OPTIONS)";
        CheckResult::new(NAME, false, "no ground station is heard", remedy)
    }
}

fn check_network(network: &NetworkStatus) -> CheckResult {
    let detail = match &network.fault {
        Some(fault) => fault.as_str(),
        None if network.is_connected => "delivering",
        None => "no answer",
    };
    let remedy = "start `pylonwatch ground` at ground.url, with the pairing of ground.credential";
    CheckResult::new("network", network.is_connected, detail, remedy)
}

/// Passes with a note if string counts are missing, because defects are found without them.
pub fn check_tower_list(config: &Config, path: &Path) -> CheckResult {
    const NAME: &str = "tower list";
    match read_tower_file(path) {
        Ok(towers) => {
            let detail = describe_missing_counts(&towers, &config.line)
                .unwrap_or_else(|| format!("{} towers, each with a string count", towers.len()));
            CheckResult::new(NAME, true, detail, "")
        }
        Err(error) => CheckResult::new(NAME, false, format!("{error:#}"), "correct the file, or line.towers"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_camera_with_faults(faults: &[Fault]) -> CheckResult {
        let frames = FrameStatus { input_fps: 30.0, ..FrameStatus::default() };
        check_camera(&DaemonStatus { faults: faults.to_vec(), frames, ..DaemonStatus::default() })
    }

    #[test]
    fn tower_list_check_passes_and_says_how_to_supply_a_missing_count() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "tower,lat,lon,strings\nA,47.5,8.5,6\nB,47.6,8.5,").unwrap();
        let result = check_tower_list(&Config::default(), file.path());
        assert!(result.passed);
        assert!(result.detail.starts_with("1 of 2 towers have no string count"));
        assert!(result.detail.ends_with("set line.strings_per_tower"));
    }

    #[test]
    fn camera_check_fails_only_for_video_faults() {
        assert!(check_camera_with_faults(&[Fault::NoPosition, Fault::WriteFailed, Fault::FallbackModel]).passed);

        let result = check_camera_with_faults(&[Fault::NoPosition, Fault::Black]);
        assert!(!result.passed);
        assert_eq!(result.detail, "blind: the picture is black");
    }
}

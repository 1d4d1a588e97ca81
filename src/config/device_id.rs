//! The hardware id that distinguishes this computer from one with a clone of its disk.

use std::path::PathBuf;
use std::{env, fs};

const DEVICE_ID_VARIABLE: &str = "PYLONWATCH_BOARD";
const JETSON_SERIAL_NUMBER_PATH: &str = "/proc/device-tree/serial-number";
/// Matches the physical Ethernet interfaces; a virtual interface has no `device` entry.
const ETHERNET_DEVICE_PATTERN: &str = "/sys/class/net/e*/device";
/// The last choice, because cloned disks have the same machine id.
const MACHINE_ID_PATH: &str = "/etc/machine-id";

/// Returns the first available of `PYLONWATCH_BOARD`, a Jetson's serial number, the first Ethernet interface's MAC
/// address and the machine id, reduced to its ASCII letters and digits.
pub fn read_device_id() -> String {
    let id_from_variable = env::var(DEVICE_ID_VARIABLE).ok();
    let ids_from_files = list_id_files().into_iter().filter_map(|path| fs::read_to_string(path).ok());
    id_from_variable
        .into_iter()
        .chain(ids_from_files)
        .map(|id| id.chars().filter(char::is_ascii_alphanumeric).collect::<String>())
        .find(|id| !id.is_empty())
        .unwrap_or_else(|| "unknown".to_owned())
}

/// Lists the files that may contain an id, in order of preference.
fn list_id_files() -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::from(JETSON_SERIAL_NUMBER_PATH)];
    if let Ok(devices) = glob::glob(ETHERNET_DEVICE_PATTERN) {
        paths.extend(devices.flatten().map(|device| device.with_file_name("address")));
    }
    paths.push(PathBuf::from(MACHINE_ID_PATH));
    paths
}

//! Checks that the daemon's user may open the device nodes of the GPU, the camera and the serial port.
//!
//! Without membership in the GPU's groups, CUDA fails with only an error number.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::CheckResult;
use super::probe::DaemonProbe;
use crate::config::Config;
use crate::mav::Address;

// Device nodes, relative to the file system root.
/// The memory manager of a Jetson's GPU.
const JETSON_GPU_NODE: &str = "dev/nvmap";
const GPU_NODES: [&str; 5] =
    [JETSON_GPU_NODE, "dev/nvhost-ctrl-gpu", "dev/nvgpu/igpu0/ctrl", "dev/nvidiactl", "dev/nvidia0"];
/// CUDA on JetPack 6 also opens this node.
const RENDER_NODE: &str = "dev/dri/renderD128";

const SYSTEMD_UNIT: &str = include_str!("../../../systemd/pylonwatch.service");

const ROOT_UID: u32 = 0;
const ROOT_GID: u32 = 0;
const OWNER_READ_WRITE: u32 = 0o600;
const GROUP_READ_WRITE: u32 = 0o060;
const OTHERS_READ_WRITE: u32 = 0o006;

/// The user whose access is checked.
#[derive(Clone, Copy)]
enum DaemonUser<'a> {
    /// The credentials of a running daemon.
    Process { user_id: u32, group_ids: &'a [u32] },
    /// An unprivileged user in the `SupplementaryGroups` of the systemd unit.
    SystemdUnit,
}

pub fn has_gpu() -> bool {
    !find_gpu_nodes(Path::new("/")).is_empty()
}

pub fn check_permissions(config: &Config, probe: &DaemonProbe) -> CheckResult {
    let mut device_paths = Vec::new();
    if let Some(source) = &config.camera.source
        && source.starts_with("/dev/")
    {
        device_paths.push(PathBuf::from(source));
    }
    if let Some(address) = &config.mavlink.address
        && let Ok(Address::Serial { device, .. }) = address.parse()
    {
        device_paths.push(PathBuf::from(device));
    }

    let status = &probe.status;
    // A temporary daemon that runs as root can open every device, which says nothing about the service.
    let user = if !probe.is_service && status.user_id == ROOT_UID {
        DaemonUser::SystemdUnit
    } else {
        DaemonUser::Process { user_id: status.user_id, group_ids: &status.group_ids }
    };
    check_permissions_in_root(Path::new("/"), device_paths, user)
}

/// Checks those of `device_paths` and the GPU's nodes that exist. `root` is the file system root, which tests replace.
fn check_permissions_in_root(root: &Path, mut device_paths: Vec<PathBuf>, user: DaemonUser) -> CheckResult {
    device_paths.extend(find_gpu_nodes(root));
    let group_file = fs::read_to_string(root.join("etc/group")).unwrap_or_default();

    let mut accessible_count = 0;
    for path in &device_paths {
        let Ok(metadata) = path.metadata() else { continue };
        let group_name = find_group_name(&group_file, metadata.gid());
        if !user.can_open(&metadata, &group_name) {
            return build_failure(path, &metadata, &group_name);
        }
        accessible_count += 1;
    }
    CheckResult::new("permissions", true, format!("{accessible_count} devices can be opened"), "")
}

impl DaemonUser<'_> {
    /// Whether this user has read and write access to `device`, whose group is `group_name`.
    fn can_open(self, device: &Metadata, group_name: &str) -> bool {
        let has_owner_access = match self {
            Self::Process { user_id: ROOT_UID, .. } => true,
            Self::Process { user_id, .. } => user_id == device.uid() && has_mode_bits(device, OWNER_READ_WRITE),
            Self::SystemdUnit => false,
        };
        let is_group_member = match self {
            Self::Process { group_ids, .. } => group_ids.contains(&device.gid()),
            Self::SystemdUnit => is_systemd_unit_group(group_name),
        };
        let has_group_access = is_group_member && has_mode_bits(device, GROUP_READ_WRITE);
        has_owner_access || has_group_access || has_mode_bits(device, OTHERS_READ_WRITE)
    }
}

fn build_failure(path: &Path, device: &Metadata, group_name: &str) -> CheckResult {
    let path = path.display();
    let remedy = if has_mode_bits(device, GROUP_READ_WRITE) && device.gid() != ROOT_GID {
        format!("add the user to the group {group_name}; for the service, add it to SupplementaryGroups")
    } else {
        format!(
            "give {path} the group dialout or video and mode 660, with a udev rule; disable nvgetty if it holds a port"
        )
    };
    CheckResult::new("permissions", false, format!("{path}, of the group {group_name}, cannot be opened"), remedy)
}

fn has_mode_bits(device: &Metadata, bits: u32) -> bool {
    device.mode() & bits == bits
}

fn is_systemd_unit_group(group_name: &str) -> bool {
    let unit_groups =
        SYSTEMD_UNIT.lines().find_map(|line| line.strip_prefix("SupplementaryGroups=")).unwrap_or_default();
    unit_groups.split(' ').any(|name| name == group_name)
}

/// Looks up `group_id` in `group_file`, the text of `/etc/group`. Returns the id as text if it has no entry.
fn find_group_name(group_file: &str, group_id: u32) -> String {
    let id_text = group_id.to_string();
    for line in group_file.lines() {
        let fields: Vec<_> = line.split(':').collect();
        if let [name, _password, id, ..] = fields[..]
            && id == id_text
        {
            return name.to_owned();
        }
    }
    id_text
}

fn find_gpu_nodes(root: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = GPU_NODES.iter().map(|node| root.join(node)).filter(|path| path.exists()).collect();
    if root.join(JETSON_GPU_NODE).exists() {
        paths.push(root.join(RENDER_NODE));
    }
    paths
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, chown};

    use super::*;

    const VIDEO_GID: u32 = 44;
    const RENDER_GID: u32 = 104;
    const UNPRIVILEGED_UID: u32 = 54_321;

    #[test]
    fn remedy_names_the_missing_group() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path();
        fs::create_dir_all(root.join("dev/dri")).unwrap();
        fs::create_dir_all(root.join("etc")).unwrap();
        for (node, mode) in [(JETSON_GPU_NODE, 0o666), (RENDER_NODE, 0o660)] {
            let file = fs::File::create(root.join(node)).unwrap();
            file.set_permissions(fs::Permissions::from_mode(mode)).unwrap();
        }
        // The node needs a group other than root's. `chown` fails for other users, whose files already have one.
        chown(root.join(RENDER_NODE), None, Some(RENDER_GID)).ok();
        let node_gid = root.join(RENDER_NODE).metadata().unwrap().gid();

        let get_remedy = |node_group_name: &str, user: DaemonUser| {
            let group_file = format!("video:x:{VIDEO_GID}:\n{node_group_name}:x:{node_gid}:\n");
            fs::write(root.join("etc/group"), group_file).unwrap();
            check_permissions_in_root(root, Vec::new(), user).remedy
        };
        let non_member = DaemonUser::Process { user_id: UNPRIVILEGED_UID, group_ids: &[VIDEO_GID] };
        let member = DaemonUser::Process { user_id: UNPRIVILEGED_UID, group_ids: &[VIDEO_GID, node_gid] };

        assert!(get_remedy("render", non_member).unwrap().contains("the group render"));
        assert_eq!(get_remedy("render", member), None);
        assert_eq!(get_remedy("render", DaemonUser::SystemdUnit), None);
        assert!(get_remedy("gpu", DaemonUser::SystemdUnit).unwrap().contains("the group gpu"));
    }
}

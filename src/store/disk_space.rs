//! Free space and writability of the file system that holds a data directory.

use std::path::Path;

use rustix::fs::{Access, StatVfsMountFlags};

/// Enough for one commit and its rollback journal.
const MIN_FREE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct DiskSpace {
    /// Available to an unprivileged user.
    pub free_bytes: u64,
    /// Whether this process may write to the directory, and at least `MIN_FREE_BYTES` are free.
    pub is_writable: bool,
}

impl DiskSpace {
    /// If `data_dir` does not exist yet, its nearest existing ancestor is queried.
    pub fn query(data_dir: &Path) -> Self {
        let directory = data_dir.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        let Ok(stats) = rustix::fs::statvfs(directory) else { return Self { free_bytes: 0, is_writable: false } };
        let free_bytes = stats.f_bavail * stats.f_frsize;
        let has_write_access = !stats.f_flag.contains(StatVfsMountFlags::RDONLY)
            && rustix::fs::access(directory, Access::WRITE_OK).is_ok();
        Self { free_bytes, is_writable: has_write_access && directory.is_dir() && free_bytes >= MIN_FREE_BYTES }
    }
}

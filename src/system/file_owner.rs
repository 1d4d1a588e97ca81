//! Keeps root from leaving files in a service user's directory that the service could not replace.

use std::ops::Range;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::{fs, io};

use anyhow::{Result, bail};

const ROOT_UID: u32 = 0;
/// The user ids that Debian and Ubuntu allocate to services.
const SYSTEM_UID_RANGE: Range<u32> = 100..1000;

/// Fails if the process runs as root and `data_dir` belongs to a service user.
///
/// Changing the owner afterwards is not enough here: a store creates files continually, so some would remain root's.
pub fn reject_root_user(data_dir: &Path) -> Result<()> {
    let Ok(metadata) = data_dir.metadata() else { return Ok(()) };
    let owner_uid = metadata.uid();
    if SYSTEM_UID_RANGE.contains(&owner_uid) && is_running_as_root() {
        bail!(
            "{} belongs to a service user (uid {owner_uid}), which could not use files that root writes there; \
             run this with sudo -u '#{owner_uid}', or give another --data-dir",
            data_dir.display()
        );
    }
    Ok(())
}

/// Like [`fs::create_dir_all`], but under root each new directory gets the owner of its parent.
pub fn create_dir_all(directory: &Path) -> io::Result<()> {
    let missing_directories: Vec<_> =
        directory.ancestors().take_while(|ancestor| !ancestor.as_os_str().is_empty() && !ancestor.exists()).collect();
    for missing_directory in missing_directories.into_iter().rev() {
        fs::create_dir_all(missing_directory)?;
        chown_to_parent_owner(missing_directory)?;
    }
    Ok(())
}

/// Under root, gives each entry of `directory` the owner and group of `directory`. Not recursive.
pub fn chown_entries_to_parent_owner(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        chown_to_parent_owner(&entry?.path())?;
    }
    Ok(())
}

fn chown_to_parent_owner(path: &Path) -> io::Result<()> {
    let parent_metadata = path.with_file_name(".").metadata()?;
    let metadata = path.symlink_metadata()?;
    // The parent's owner could have created a link to one of root's files. Hard links are skipped, and `lchown` does
    // not follow symbolic links.
    let has_single_link = metadata.is_dir() || metadata.nlink() == 1;
    if has_single_link && parent_metadata.uid() != ROOT_UID && is_running_as_root() {
        lchown(path, Some(parent_metadata.uid()), Some(parent_metadata.gid()))?;
    }
    Ok(())
}

fn is_running_as_root() -> bool {
    rustix::process::geteuid().is_root()
}

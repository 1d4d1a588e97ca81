//! Atomic file writes (temporary file, fsync, rename), so that a power cut or an error leaves no partial file.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Read and write access for all users, before the umask is applied.
pub const MODE_0666: u32 = 0o666;
/// Read and write access for the owner only.
pub const MODE_0600: u32 = 0o600;

/// Creates or replaces `path` with a file that contains `bytes` and has the permission bits `mode`.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    write_via_temp_file(path, mode, |file| file.write_all(bytes.as_ref()))
}

/// Writes to a `path` that the user supplied. An existing file is replaced atomically and keeps its permissions, a
/// symbolic link to one is followed, and a pipe or device is written to directly.
pub fn write_output(path: &Path, write_contents: impl FnOnce(&mut File) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut existing_file = match File::options().write(true).open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return write_via_temp_file(path, MODE_0666, write_contents);
        }
        Err(error) => return Err(error.into()),
    };
    let metadata = existing_file.metadata()?;
    if !metadata.is_file() {
        return write_contents(&mut existing_file);
    }
    write_via_temp_file(&path.canonicalize()?, MODE_0600, |file| {
        // An error is ignored, because the FAT file system of a memory card has no permissions.
        file.set_permissions(metadata.permissions()).ok();
        write_contents(file)
    })
}

/// Renames the temporary file to `path` only after its contents are on disk, and removes it after an error.
fn write_via_temp_file<E: From<io::Error>>(
    path: &Path,
    mode: u32,
    write_contents: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    // Unlike `parent()`, this is also a valid path if `path` is a bare file name.
    let directory = path.with_file_name(".");
    let mut temp_file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
    write_contents(temp_file.as_file_mut())?;
    temp_file.as_file().sync_all()?;
    temp_file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn failed_write_keeps_existing_file_and_removes_temp_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("report");
        fs::write(&path, "original").unwrap();

        let result = write_output(&path, |file| {
            file.write_all(b"partial")?;
            anyhow::bail!("the disk is full")
        });

        assert_eq!(result.unwrap_err().to_string(), "the disk is full");
        assert_eq!(fs::read_to_string(&path).unwrap(), "original");
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    }
}

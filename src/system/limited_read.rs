//! Reads a file into memory, unless it exceeds a size limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Fails with [`io::ErrorKind::FileTooLarge`] above `max_size_mib`. The error does not name `path`.
pub fn read_limited(path: &Path, max_size_mib: u64) -> io::Result<Vec<u8>> {
    let file = open_limited(path, max_size_mib)?;
    let mut contents = Vec::with_capacity(file.metadata()?.len() as usize);
    // The metadata of a pipe or a device has no size.
    let read_bytes = file.take((max_size_mib << 20) + 1).read_to_end(&mut contents)?;
    check_size(read_bytes as u64, max_size_mib)?;
    Ok(contents)
}

/// Opens a file for streaming, unless the size in its metadata exceeds `max_size_mib`.
pub fn open_limited(path: &Path, max_size_mib: u64) -> io::Result<File> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), max_size_mib)?;
    Ok(file)
}

fn check_size(size_bytes: u64, max_size_mib: u64) -> io::Result<()> {
    if size_bytes > max_size_mib << 20 {
        let message = format!("the file size of {size_bytes} bytes is over the limit of {max_size_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_at_the_limit_is_read_and_a_larger_one_is_rejected() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        assert_eq!(read_limited(file.path(), 1).unwrap().len(), 1 << 20);

        file.as_file().set_len((1 << 20) + 1).unwrap();
        let error = read_limited(file.path(), 1).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(error.to_string(), "the file size of 1048577 bytes is over the limit of 1 MiB");
    }

    #[test]
    fn endless_device_is_rejected() {
        assert_eq!(read_limited(Path::new("/dev/zero"), 1).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}

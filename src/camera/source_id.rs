//! Identifies an input file by its content, whatever its name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use uuid::Uuid;

use super::FileSource;
use crate::types::to_content_id;

/// A video is sampled at this many evenly spaced offsets, which include both ends.
const SAMPLE_COUNT: u64 = 16;
const SAMPLE_BYTES: u64 = 256 << 10;

/// Hashes a still image or a short video whole. Of a longer video, it hashes the size and 4 MiB of samples.
pub fn compute_source_id(path: &Path) -> io::Result<Uuid> {
    let mut file = File::open(path)?;
    let size_bytes = file.metadata()?.len();
    let mut hasher = blake3::Hasher::new();
    if FileSource::is_video(path) && size_bytes > SAMPLE_COUNT * SAMPLE_BYTES {
        hasher.update(&size_bytes.to_le_bytes());
        for index in 0..SAMPLE_COUNT {
            file.seek(SeekFrom::Start((size_bytes - SAMPLE_BYTES) * index / (SAMPLE_COUNT - 1)))?;
            hasher.update_reader((&file).take(SAMPLE_BYTES))?;
        }
    } else {
        hasher.update_reader(file)?;
    }
    Ok(to_content_id(&hasher))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn id_depends_on_the_content_and_not_on_the_name() {
        let directory = tempfile::tempdir().unwrap();
        let compute_id = |name: &str, size_bytes: usize, changed_index: usize| {
            let mut contents = vec![0; size_bytes];
            contents[changed_index] = 1;
            let path = directory.path().join(name);
            std::fs::write(&path, contents).unwrap();
            compute_source_id(&path).unwrap()
        };
        let size_bytes = 8 << 20;
        let unsampled_index = SAMPLE_BYTES as usize;
        let video_id = compute_id("a.mp4", size_bytes, unsampled_index);
        assert_eq!(compute_id("b.mov", size_bytes, unsampled_index), video_id);
        assert_ne!(compute_id("a.mp4", size_bytes + 1, unsampled_index), video_id);
        assert_ne!(compute_id("a.mp4", size_bytes, size_bytes - 1), video_id);
        let photo_id = compute_id("a.jpg", size_bytes, unsampled_index);
        assert_ne!(compute_id("a.jpg", size_bytes, unsampled_index + 1), photo_id);
    }
}

//! Lists the image and video files in a directory tree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{Source, image_file};
use crate::types::{EVIDENCE_DIRECTORY, STORE_FILE};

const VIDEO_EXTENSIONS: [&str; 10] = ["mp4", "mov", "mkv", "avi", "ts", "mts", "m4v", "webm", "h264", "h265"];

impl Source {
    /// Returns `path` itself if it is a file. For a directory, returns the images and videos in it and in its
    /// subdirectories, in natural order (`9.jpg` before `10.jpg`).
    pub fn list_media_files(path: &Path) -> Result<Vec<PathBuf>> {
        let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        if metadata.is_file() {
            return Ok(vec![path.to_owned()]);
        }
        let entries = WalkDir::new(path).follow_links(true).into_iter();
        let mut files = Vec::new();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_excluded(entry)) {
            let file = entry?.into_path();
            if file.is_file() && (image_file::is_still(&file) || has_video_extension(&file)) {
                files.push(file);
            }
        }
        files.sort_by(|left, right| natord::compare(&left.to_string_lossy(), &right.to_string_lossy()));
        ensure!(
            !files.is_empty(),
            "{} contains no images or videos; give a directory with JPEG, PNG or MP4 files",
            path.display()
        );
        Ok(files)
    }
}

fn is_excluded(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    // This includes the `._` AppleDouble files that macOS leaves on a memory card.
    let is_hidden = name.as_encoded_bytes().starts_with(b".");
    // The evidence images of an earlier replay show defects that have already been reported.
    let is_evidence_directory = name == EVIDENCE_DIRECTORY && entry.path().with_file_name(STORE_FILE).exists();
    is_hidden || name == "lost+found" || is_evidence_directory
}

fn has_video_extension(path: &Path) -> bool {
    let Some(extension) = path.extension() else { return false };
    VIDEO_EXTENSIONS.iter().any(|video_extension| extension.eq_ignore_ascii_case(video_extension))
}

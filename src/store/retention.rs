//! Frees disk space on a drone. Undelivered data is never deleted.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::named_params;
use uuid::Uuid;

use super::Store;
use crate::types::{EVENTS_DIRECTORY, EVENTS_EXTENSION, EVIDENCE_DIRECTORY, EvidenceImage, EvidenceKind, Link};

/// The prefix of the temporary file of an atomic write.
const TEMP_FILE_PREFIX: &str = ".tmp";

/// The retention state of an image file. The discriminant is stored in the column `photos.is_kept`.
#[derive(Clone, Copy)]
pub(super) enum Retention {
    Deleted = 0,
    /// May be deleted once the network link has delivered it, or a later revision exists.
    Prunable = 1,
    /// Never pruned: it was received, imported or reviewed.
    Pinned = 2,
}

impl Store {
    /// The total size of the entries in the data directory, its event logs and its evidence images.
    pub fn compute_used_bytes(&self) -> u64 {
        ["", EVENTS_DIRECTORY, EVIDENCE_DIRECTORY]
            .into_iter()
            .flat_map(|subdirectory| self.list_files(subdirectory))
            .filter_map(|file| file.metadata().ok())
            .map(|metadata| metadata.len())
            .sum()
    }

    /// Deletes files until `required_bytes` are freed: event logs, then delivered context images, then delivered
    /// crops, each oldest first. Returns the number of bytes freed, which may be less than `required_bytes`.
    pub fn prune_files(&self, required_bytes: u64) -> Result<u64> {
        let mut freed_bytes = 0;
        for path in self.list_event_logs() {
            if freed_bytes >= required_bytes {
                return Ok(freed_bytes);
            }
            freed_bytes += delete_file(&path);
        }
        // The files are deleted before their records are updated, because a commit fails on a full disk.
        let mut deleted_images = Vec::new();
        for image in self.load_prunable_images()? {
            if freed_bytes >= required_bytes {
                break;
            }
            freed_bytes += delete_file(&self.resolve_image_path(&image));
            deleted_images.push(image);
        }
        if !deleted_images.is_empty() {
            self.mark_images_deleted(&deleted_images)?;
        }
        Ok(freed_bytes)
    }

    /// Exempts the images of one revision of a finding from pruning.
    pub(super) fn pin_images(&self, finding_id: Uuid, revision: u32) -> Result<()> {
        self.execute(
            "UPDATE photos SET is_kept = ?1 WHERE is_kept = ?2 AND finding = ?3 AND revision = ?4",
            (Retention::Pinned as u8, Retention::Prunable as u8, finding_id.to_string(), revision),
        )?;
        Ok(())
    }

    /// Deletes the temporary files of image writes that a power loss interrupted. Call it before writing any image.
    pub fn remove_temp_files(&self) {
        for file in self.list_files(EVIDENCE_DIRECTORY) {
            if file.file_name().to_string_lossy().starts_with(TEMP_FILE_PREFIX) {
                fs::remove_file(file.path()).ok();
            }
        }
    }

    /// Oldest first: the file names are sequence numbers.
    fn list_event_logs(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self
            .list_files(EVENTS_DIRECTORY)
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == EVENTS_EXTENSION))
            .collect();
        paths.sort();
        paths
    }

    /// Context images, then crops, that are not queued for the network link. Only the latest revision ever is.
    fn load_prunable_images(&self) -> Result<Vec<EvidenceImage>> {
        self.query_records(
            "SELECT record FROM photos WHERE is_kept = :prunable AND view != :thumbnail
             AND (NOT EXISTS (SELECT * FROM outbox WHERE link = :network AND kind = view AND subject = finding)
                  OR EXISTS (SELECT * FROM photos AS later
                             WHERE (later.finding, later.view) = (photos.finding, photos.view)
                             AND later.revision > photos.revision))
             ORDER BY view = :crop, rowid",
            named_params! {
                ":prunable": Retention::Prunable as u8,
                ":thumbnail": EvidenceKind::Thumbnail.name(),
                ":network": Link::Network as u8,
                ":crop": EvidenceKind::Crop.name(),
            },
        )
    }

    fn mark_images_deleted(&self, images: &[EvidenceImage]) -> Result<()> {
        self.with_transaction(|| {
            for image in images {
                self.execute(
                    "UPDATE photos SET is_kept = ?1 WHERE finding = ?2 AND view = ?3 AND revision = ?4",
                    (Retention::Deleted as u8, image.finding_id.to_string(), image.kind.name(), image.revision),
                )?;
            }
            Ok(())
        })
    }

    /// Lists a subdirectory of the data directory, ignoring I/O errors.
    fn list_files(&self, subdirectory: &str) -> impl Iterator<Item = DirEntry> + use<> {
        fs::read_dir(self.data_dir.join(subdirectory)).into_iter().flatten().flatten()
    }
}

/// Returns the number of bytes freed: the file's size, or 0 if it cannot be deleted.
fn delete_file(path: &Path) -> u64 {
    let Ok(metadata) = path.metadata() else { return 0 };
    if fs::remove_file(path).is_ok() { metadata.len() } else { 0 }
}

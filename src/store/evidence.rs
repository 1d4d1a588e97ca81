//! Evidence images: JPEG files and their records in the table `photos`. A file is completely written and synced
//! before a record refers to it. Every revision is kept, since a person may have reviewed it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use super::database::serialize_record;
use super::outbox::OutboxRef;
use super::retention::Retention;
use super::{DiskSpace, Store, geotag};
use crate::system::atomic_file;
use crate::types::{EVIDENCE_DIRECTORY, EvidenceImage, EvidenceKind, MAX_MERGE_DEPTH, Position};

/// Free space that images may not use. It is enough for thousands of findings.
const RESERVED_FREE_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(super) enum ImageOrigin {
    /// Captured by this drone: the image is queued for delivery.
    Local,
    /// Received or imported: the image is exempt from pruning.
    Remote,
}

impl Store {
    /// Saves images that this drone captured, each given as its record and JPEG bytes, and queues them for delivery.
    /// The `revision` of each is set to the next number of its finding.
    pub fn save_and_enqueue_images(&self, images: &mut [(EvidenceImage, Vec<u8>)]) -> Result<()> {
        ensure!(
            DiskSpace::query(&self.data_dir).free_bytes > RESERVED_FREE_BYTES,
            "evidence images are not saved: the disk is nearly full, with at most {RESERVED_FREE_BYTES} bytes free"
        );
        for (image, _) in images.iter_mut() {
            let sql = "SELECT coalesce(max(revision), 0) + 1 FROM photos WHERE finding = ?1";
            image.revision = self.query_rows(sql, [image.finding_id.to_string()], |row| Ok(row.get(0)?))?[0];
        }
        self.save_images(images.iter().map(|(image, jpeg)| (image, jpeg.as_slice())), ImageOrigin::Local)?;
        Ok(())
    }

    /// Saves those `images` that are not stored yet, and returns their count.
    pub(super) fn save_images<'a>(
        &self,
        images: impl IntoIterator<Item = (&'a EvidenceImage, &'a [u8])>,
        origin: ImageOrigin,
    ) -> Result<usize> {
        let mut written_images = Vec::new();
        for (image, jpeg) in images {
            if !self.has_image(image)? {
                let position = self.find_best_position(image.finding_id)?;
                self.write_jpeg_atomic(image, &geotag::with_exif(jpeg, position, image.utc)?)?;
                written_images.push(image);
            }
        }
        if written_images.is_empty() {
            return Ok(0);
        }
        let evidence_dir = self.data_dir.join(EVIDENCE_DIRECTORY);
        File::open(&evidence_dir)?.sync_all().with_context(|| format!("cannot save {}", evidence_dir.display()))?;

        self.with_transaction(|| written_images.iter().try_for_each(|image| self.save_image_record(image, origin)))?;
        Ok(written_images.len())
    }

    fn save_image_record(&self, image: &EvidenceImage, origin: ImageOrigin) -> Result<()> {
        // An image from another device has no outbox entry that marks it as undelivered, but may be the only copy.
        let retention = match origin {
            ImageOrigin::Local => Retention::Prunable,
            ImageOrigin::Remote => Retention::Pinned,
        };
        self.execute(
            "INSERT OR IGNORE INTO photos (finding, view, revision, record, is_kept) VALUES (?1, ?2, ?3, ?4, ?5)",
            (
                image.finding_id.to_string(),
                image.kind.name(),
                image.revision,
                serialize_record(image)?,
                retention as u8,
            ),
        )?;
        match origin {
            ImageOrigin::Local => self.enqueue_record(OutboxRef::EvidenceImage(image)),
            ImageOrigin::Remote => Ok(()),
        }
    }

    /// Writes the finding's current position into the EXIF tags of its latest images.
    pub fn update_geotags(&self, finding_id: Uuid) -> Result<()> {
        let Some(finding) = self.load_finding(finding_id)? else { return Ok(()) };
        for evidence_id in finding.evidence_ids() {
            for kind in EvidenceKind::ALL {
                let Some(image) = self.load_latest_image(evidence_id, kind)? else { continue };
                let Some(jpeg) = self.read_jpeg(&image)? else { continue };
                let geotagged_jpeg = geotag::with_exif(&jpeg, self.find_best_position(evidence_id)?, image.utc)?;
                if geotagged_jpeg != jpeg {
                    self.write_jpeg_atomic(&image, &geotagged_jpeg)?;
                }
            }
        }
        Ok(())
    }

    /// The most precise position of the finding and of those that it is merged into.
    fn find_best_position(&self, finding_id: Uuid) -> Result<Option<Position>> {
        let mut positions = Vec::new();
        let mut next_id = Some(finding_id);
        for _ in 0..MAX_MERGE_DEPTH {
            let Some(finding) = next_id.map(|id| self.load_finding(id)).transpose()?.flatten() else { break };
            positions.extend(finding.position);
            next_id = finding.merged_into;
        }
        Ok(positions.into_iter().min_by(Position::compare_precision))
    }

    /// True even if the image's file has been pruned.
    pub(super) fn has_image(&self, image: &EvidenceImage) -> Result<bool> {
        let sql = "SELECT 1 FROM photos WHERE finding = ?1 AND view = ?2 AND revision = ?3";
        let key = (image.finding_id.to_string(), image.kind.name(), image.revision);
        Ok(!self.query_rows(sql, key, |_| Ok(()))?.is_empty())
    }

    /// Returns the record even if its file has been pruned.
    pub(super) fn load_latest_image(&self, finding_id: Uuid, kind: EvidenceKind) -> Result<Option<EvidenceImage>> {
        let sql = "SELECT record FROM photos WHERE finding = ?1 AND view = ?2 ORDER BY revision DESC LIMIT 1";
        Ok(self.query_records(sql, (finding_id.to_string(), kind.name()))?.pop())
    }

    /// Returns `None` if the file does not exist.
    pub fn read_jpeg(&self, image: &EvidenceImage) -> Result<Option<Vec<u8>>> {
        let path = self.resolve_image_path(image);
        match fs::read(&path) {
            Ok(jpeg) => Ok(Some(jpeg)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub(super) fn resolve_image_path(&self, image: &EvidenceImage) -> PathBuf {
        self.data_dir.join(image.relative_path())
    }

    fn write_jpeg_atomic(&self, image: &EvidenceImage, jpeg: &[u8]) -> Result<()> {
        let path = self.resolve_image_path(image);
        fs::create_dir_all(self.data_dir.join(EVIDENCE_DIRECTORY))
            .and_then(|()| atomic_file::write_atomic(&path, jpeg, atomic_file::MODE_0666))
            .with_context(|| format!("cannot save {}", path.display()))
    }
}

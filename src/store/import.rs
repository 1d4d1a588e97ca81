//! Imports another data directory, such as a copy of a drone's disk. Importing it again changes nothing.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::evidence::ImageOrigin;
use super::{ChangeCursor, Store};
use crate::types::{EvidenceImage, Record, STORE_FILE};

/// The maximum number of JPEG files in memory at once.
const IMAGE_BATCH_SIZE: usize = 64;

/// The numbers of records that were new or revised.
#[derive(Debug, Default, PartialEq)]
pub struct ImportCounts {
    pub finding_count: usize,
    pub observation_count: usize,
    pub tower_result_count: usize,
    pub review_count: usize,
    pub image_count: usize,
    /// Images that have a record in the source directory, but no file.
    pub missing_image_count: usize,
}

impl Store {
    /// Imports all records and images. Nothing is written to `source_dir`.
    pub fn import_directory(&self, source_dir: &Path) -> Result<ImportCounts> {
        ensure!(
            source_dir.join(STORE_FILE).is_file(),
            "there is no {STORE_FILE} in {}; give the drone's data directory",
            source_dir.display()
        );
        // Opening a database may write to it, for example to roll back a transaction that a power loss interrupted.
        // A copy of it is therefore opened, while the image files are read from `source_dir`.
        let temp_dir = tempfile::tempdir()?;
        copy_database(source_dir, temp_dir.path())?;
        let mut source =
            Self::open(temp_dir.path()).with_context(|| format!("cannot import {}", source_dir.display()))?;
        source.data_dir = source_dir.to_owned();

        let mut findings = Vec::new();
        let mut images = Vec::new();
        let mut observations = Vec::new();
        let mut tower_results = Vec::new();
        let mut reviews = Vec::new();
        for record in source.load_records(&mut ChangeCursor::default())? {
            match record {
                Record::Finding(finding) => findings.push(*finding),
                Record::Image { image, is_available } => images.extend(is_available.then_some(image)),
                Record::Observation(observation) => observations.push(*observation),
                Record::TowerResult(record) => tower_results.push(record),
                Record::Review(event) => reviews.push(event),
            }
        }

        // The records that can pass a tower come last, so that an interrupted import passes none.
        let finding_count = self.ingest_findings(findings.iter().collect())?.len();
        let mut counts = ImportCounts { finding_count, ..ImportCounts::default() };
        self.import_images(&source, &images, &mut counts)?;
        counts.observation_count = self.upsert_all(observations.iter().collect(), Self::upsert_observation)?.len();
        counts.tower_result_count = self.upsert_all(tower_results.iter().collect(), Self::upsert_tower_result)?.len();
        counts.review_count = self.append_reviews(&reviews)?;
        Ok(counts)
    }

    fn import_images(&self, source: &Store, images: &[EvidenceImage], counts: &mut ImportCounts) -> Result<()> {
        for batch in images.chunks(IMAGE_BATCH_SIZE) {
            let mut loaded_images = Vec::new();
            for image in batch {
                if self.has_image(image)? {
                    continue;
                }
                match source.read_jpeg(image)? {
                    Some(jpeg) => loaded_images.push((image, jpeg)),
                    None => counts.missing_image_count += 1,
                }
            }
            let images = loaded_images.iter().map(|(image, jpeg)| (*image, jpeg.as_slice()));
            counts.image_count += self.save_images(images, ImageOrigin::Remote)?;
        }
        Ok(())
    }
}

/// Copies the database file and its rollback journal, if there is one.
fn copy_database(source_dir: &Path, destination_dir: &Path) -> Result<()> {
    for file_name in [STORE_FILE.to_owned(), format!("{STORE_FILE}-journal")] {
        let source_path = source_dir.join(&file_name);
        if source_path.exists() {
            // `fs::copy` would also copy read-only permissions.
            let bytes = fs::read(&source_path).with_context(|| format!("cannot read {}", source_path.display()))?;
            fs::write(destination_dir.join(&file_name), bytes)?;
        }
    }
    Ok(())
}

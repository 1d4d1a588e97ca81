//! Saving, ingesting and importing findings and images.

use std::fs::File;
use std::io::BufReader;

use super::{
    create_empty_store, create_populated_store, load_findings, make_finding, make_finding_message, make_image_message,
};
use crate::store::{ImportCounts, Store};
use crate::types::{EVIDENCE_DIRECTORY, EvidenceImage, EvidenceKind, Finding};

#[test]
fn ingest_keeps_only_the_highest_revision() {
    let (store, data_dir) = create_empty_store();
    for (revision, expected_update_count) in [(1, 1), (1, 0), (2, 1), (1, 0)] {
        let messages = [make_finding_message(make_finding(1, revision))];
        assert_eq!(store.ingest_messages(&messages).unwrap().len(), expected_update_count);
    }
    assert_eq!(load_findings(&Store::open(data_dir.path()).unwrap()), [make_finding(1, 2)]);
}

#[test]
fn record_with_nan_is_rejected() {
    let (store, _data_dir) = create_empty_store();
    assert!(store.save_and_enqueue_finding(&Finding { score: f32::NAN, ..Finding::example() }).is_err());
    assert_eq!(load_findings(&store), []);
}

#[test]
fn geotag_follows_finding_position_and_every_image_revision_is_kept() {
    let (store, data_dir) = create_empty_store();
    let mut moved_finding = Finding { revision: 2, ..Finding::example() };
    moved_finding.position.as_mut().unwrap().point.latitude_deg = -35.5125;
    for message in [
        make_image_message(EvidenceKind::Crop, 1),
        make_image_message(EvidenceKind::Crop, 3),
        make_image_message(EvidenceKind::Crop, 2),
        make_finding_message(Finding::example()),
        make_finding_message(moved_finding),
    ] {
        store.ingest_messages(&[message]).unwrap();
    }
    assert_eq!(data_dir.path().join(EVIDENCE_DIRECTORY).read_dir().unwrap().count(), 3);

    let latest_image = EvidenceImage { revision: 3, ..EvidenceImage::example(EvidenceKind::Crop) };
    let file = File::open(data_dir.path().join(latest_image.relative_path())).unwrap();
    let tags = exif::Reader::new().read_from_container(&mut BufReader::new(file)).unwrap();
    let format_tag = |tag| tags.get_field(tag, exif::In::PRIMARY).unwrap().display_value().with_unit(&tags).to_string();
    assert_eq!(format_tag(exif::Tag::GPSLatitude), "35 deg 30 min 45 sec S");
    assert_eq!(format_tag(exif::Tag::DateTimeOriginal), "2027-01-15 08:00:00");
}

#[test]
fn import_completes_transmitted_finding_and_is_idempotent() {
    let (_drone_store, drone_dir) = create_populated_store();
    let (ground_store, _ground_dir) = create_empty_store();
    ground_store.ingest_messages(&[make_finding_message(Finding::example())]).unwrap();
    assert_eq!(
        ground_store.import_directory(drone_dir.path()).unwrap(),
        ImportCounts { finding_count: 1, tower_result_count: 1, image_count: 3, ..ImportCounts::default() }
    );
    assert_eq!(ground_store.import_directory(drone_dir.path()).unwrap(), ImportCounts::default());
    assert_eq!(load_findings(&ground_store)[0].source.as_deref(), Some("camera"));
}

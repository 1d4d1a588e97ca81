//! Which files are pruned, and in which order.

use std::fs;

use super::{create_empty_store, create_populated_store, load_queue, load_report, make_image_message};
use crate::types::{DeliveryResult, EVENTS_DIRECTORY, EvidenceImage, EvidenceKind, Finding, Link};

#[test]
fn prune_deletes_event_logs_then_delivered_images_and_never_undelivered_ones() {
    let (mut store, data_dir) = create_populated_store();
    let events_dir = data_dir.path().join(EVENTS_DIRECTORY);
    let event_log_path = events_dir.join("000001.jsonl");
    fs::create_dir(&events_dir).unwrap();
    fs::write(&event_log_path, "events").unwrap();
    let context_image_path = data_dir.path().join(EvidenceImage::example(EvidenceKind::Context).relative_path());
    let context_image_key = load_queue(&mut store, Link::Network).pop().unwrap().key;
    store.report_results(&[(context_image_key, DeliveryResult::Delivered)]);

    for (required_bytes, keeps_event_log, keeps_context_image) in
        [(0, true, true), (1, false, true), (u64::MAX, false, false)]
    {
        store.prune_files(required_bytes).unwrap();
        let summary = load_report(&store).findings.remove(0);
        let has_images = EvidenceKind::ALL.map(|kind| summary.evidence_image(kind).is_some());
        assert_eq!(has_images, [true, true, keeps_context_image]);
        assert_eq!(context_image_path.exists(), keeps_context_image);
        assert_eq!(event_log_path.exists(), keeps_event_log);
    }
}

#[test]
fn received_and_imported_images_are_never_pruned() {
    let (_drone_store, drone_dir) = create_populated_store();
    let (importing_store, _importing_dir) = create_empty_store();
    importing_store.import_directory(drone_dir.path()).unwrap();
    let (receiving_store, _receiving_dir) = create_empty_store();
    receiving_store.ingest_messages(&EvidenceKind::ALL.map(|kind| make_image_message(kind, 1))).unwrap();
    receiving_store.ingest_findings(vec![&Finding::example()]).unwrap();
    for store in [importing_store, receiving_store] {
        assert_eq!(store.prune_files(u64::MAX).unwrap(), 0);
        assert_eq!(load_report(&store).findings[0].members[0].images.len(), 3);
    }
}

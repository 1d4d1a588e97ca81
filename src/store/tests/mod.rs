//! Fixtures shared by the store's tests.

mod order_independence;
mod outbox;
mod random_flights;
mod records;
mod retention;
mod reviews;
mod schema;

use tempfile::TempDir;
use uuid::Uuid;

use super::Store;
use crate::report::{InspectionReport, ReportOptions};
use crate::types::{
    BatchRequest, DeliveryState, EvidenceImage, EvidenceKind, Finding, GroundMessage, Link, OutboxItem, TowerResult,
};

/// The start-of-image and end-of-image markers.
const EMPTY_JPEG: &[u8] = b"\xff\xd8\xff\xd9";

fn create_empty_store() -> (Store, TempDir) {
    let data_dir = tempfile::tempdir().unwrap();
    (Store::create(data_dir.path()).unwrap(), data_dir)
}

/// A drone's store with `Finding::example()`, its three images and a tower result, all queued for delivery.
fn create_populated_store() -> (Store, TempDir) {
    let (store, data_dir) = create_empty_store();
    let mut images = EvidenceKind::ALL.map(|kind| (EvidenceImage::example(kind), EMPTY_JPEG.to_vec()));
    store.save_and_enqueue_images(&mut images).unwrap();
    store.save_and_enqueue_tower_result(&TowerResult::example()).unwrap();
    store.save_and_enqueue_finding(&Finding { source: Some("camera".into()), ..Finding::example() }).unwrap();
    (store, data_dir)
}

fn load_report(store: &Store) -> InspectionReport {
    store.load_report(ReportOptions::default()).unwrap()
}

/// The records of all findings, including the merged ones.
fn load_findings(store: &Store) -> Vec<Finding> {
    load_report(store).findings.into_iter().flat_map(|summary| summary.members).map(|member| member.finding).collect()
}

fn make_finding(number: u32, revision: u32) -> Finding {
    Finding { id: Uuid::from_u128(number.into()), number, revision, ..Finding::example() }
}

fn make_finding_message(finding: Finding) -> GroundMessage {
    GroundMessage::Finding(finding.into())
}

/// An image of `Finding::example()`.
fn make_image_message(kind: EvidenceKind, revision: u32) -> GroundMessage {
    GroundMessage::EvidenceImage(EvidenceImage { revision, ..EvidenceImage::example(kind) }, EMPTY_JPEG.into())
}

/// All outbox entries of `link`, in send order.
fn load_queue(store: &mut Store, link: Link) -> Vec<OutboxItem> {
    store.next_batch(BatchRequest { link, max_state: DeliveryState::Deferred, limit: 99 }).unwrap().items
}

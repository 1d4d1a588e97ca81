//! Send order and delivery results of the outbox.

use super::{create_empty_store, create_populated_store, load_queue, make_finding};
use crate::store::Store;
use crate::types::{DeliveryResult, DeliveryState, EvidenceImage, EvidenceKind, GroundMessage, Link, TowerResult};

/// Describes each queued message. A finding is `NUMBER.REVISION`.
fn describe_queue(store: &mut Store, link: Link) -> Vec<String> {
    load_queue(store, link)
        .into_iter()
        .map(|item| match item.message {
            GroundMessage::Finding(finding) => format!("{}.{}", finding.number, finding.revision),
            GroundMessage::EvidenceImage(image, _) => image.kind.name().into(),
            GroundMessage::Observation(_) => "observation".into(),
            GroundMessage::TowerResult(_) => "tower".into(),
            GroundMessage::Status(_) => panic!("status messages are not queued"),
        })
        .collect()
}

#[test]
fn findings_are_sent_first_and_large_images_only_by_network() {
    let (mut store, _data_dir) = create_populated_store();
    assert_eq!(describe_queue(&mut store, Link::Radio), ["7.1", "tower", "thumbnail"]);
    assert_eq!(describe_queue(&mut store, Link::Network), ["7.1", "tower", "thumbnail", "crop", "context"]);
}

#[test]
fn ack_of_old_revision_keeps_new_revision_queued_behind_new_findings() {
    let (mut store, _data_dir) = create_empty_store();
    store.save_and_enqueue_finding(&make_finding(1, 1)).unwrap();
    let sent_key = load_queue(&mut store, Link::Radio)[0].key;
    for finding in [make_finding(1, 2), make_finding(2, 1), make_finding(2, 2)] {
        store.save_and_enqueue_finding(&finding).unwrap();
    }
    store.report_results(&[(sent_key, DeliveryResult::Delivered)]);
    assert_eq!(describe_queue(&mut store, Link::Radio), ["2.2", "1.2"]);
    assert_eq!(describe_queue(&mut store, Link::Network), ["1.2", "2.2"]);
}

#[test]
fn deferred_entry_and_missing_file_do_not_block_the_queue() {
    let (mut store, data_dir) = create_populated_store();
    std::fs::remove_file(data_dir.path().join(EvidenceImage::example(EvidenceKind::Crop).relative_path())).unwrap();
    let finding_key = load_queue(&mut store, Link::Network)[0].key;
    store.report_results(&[(finding_key, DeliveryResult::Requeued(DeliveryState::Deferred))]);
    assert_eq!(describe_queue(&mut store, Link::Network), ["tower", "thumbnail", "context", "7.1"]);
}

#[test]
fn read_only_store_does_not_resend_delivered_entries() {
    let (mut store, _data_dir) = create_populated_store();
    store.execute("PRAGMA query_only = true", ()).unwrap();
    let items = load_queue(&mut store, Link::Radio);
    store.report_results(&[(items[0].key, DeliveryResult::Delivered), (items[1].key, DeliveryResult::Delivered)]);
    assert_eq!(describe_queue(&mut store, Link::Radio), ["thumbnail"]);
}

#[test]
fn radio_retries_newest_first_and_defers_entries_delivered_by_network() {
    let (mut store, _data_dir) = create_empty_store();
    for number in 1..=3 {
        store.save_and_enqueue_finding(&make_finding(number, 1)).unwrap();
    }
    let results: Vec<_> = load_queue(&mut store, Link::Radio)
        .iter()
        .map(|item| (item.key, DeliveryResult::Requeued(DeliveryState::Unacknowledged)))
        .collect();
    store.report_results(&results);
    assert_eq!(describe_queue(&mut store, Link::Radio), ["3.1", "2.1", "1.1"]);

    let third_key = load_queue(&mut store, Link::Network)[2].key;
    store.report_results(&[(third_key, DeliveryResult::Delivered)]);
    assert_eq!(describe_queue(&mut store, Link::Radio), ["2.1", "1.1", "3.1"]);
}

#[test]
fn cloned_disk_gives_tower_results_new_ids_and_still_delivers_old_ones() {
    let (mut store, _data_dir) = create_populated_store();
    for (strings_seen, device_id) in [(1, "first"), (2, "first"), (2, "first"), (3, "second")] {
        store.set_owner_device(device_id).unwrap();
        store.save_and_enqueue_tower_result(&TowerResult { strings_seen, ..TowerResult::example() }).unwrap();
    }
    let revisions: Vec<u32> =
        store.query_rows("SELECT revision FROM coverage ORDER BY rowid", (), |row| Ok(row.get(0)?)).unwrap();
    assert_eq!(revisions, [3, 1]);
    assert_eq!(describe_queue(&mut store, Link::Radio), ["7.1", "tower", "tower", "thumbnail"]);
}

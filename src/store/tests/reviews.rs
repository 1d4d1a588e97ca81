//! How new evidence, merges and imports affect reviews.

use uuid::Uuid;

use super::{
    EMPTY_JPEG, create_empty_store, create_populated_store, load_report, make_finding, make_finding_message,
    make_image_message,
};
use crate::store::Store;
use crate::types::{EvidenceImage, EvidenceKind, Finding, ReviewChange, ReviewStatus};

const REJECT: ReviewChange = ReviewChange::Review(Some(ReviewStatus::Rejected));

fn review_first_finding(store: &Store, change: ReviewChange) {
    let event = load_report(store).findings[0].create_event(change, Uuid::new_v4());
    assert_eq!(store.append_reviews(&[event.clone(), event]).unwrap(), 1);
}

#[test]
fn rejection_does_not_extend_to_newer_evidence() {
    let (store, _data_dir) = create_empty_store();
    let initial_messages = [make_finding_message(Finding::example()), make_image_message(EvidenceKind::Thumbnail, 1)];
    store.ingest_messages(&initial_messages).unwrap();

    let with_other_evidence = Finding { revision: 2, evidence_source_id: Some(Uuid::max()), ..Finding::example() };
    for (message, stays_rejected) in [
        (make_image_message(EvidenceKind::Crop, 1), true),
        (make_image_message(EvidenceKind::Thumbnail, 2), false),
        (make_image_message(EvidenceKind::Crop, 2), true),
        (make_finding_message(with_other_evidence), false),
    ] {
        review_first_finding(&store, REJECT);
        store.ingest_messages(std::slice::from_ref(&message)).unwrap();
        assert_eq!(load_report(&store).findings[0].is_rejected(), stays_rejected, "{message:?}");
    }
}

#[test]
fn review_is_kept_across_revisions_and_applies_to_the_merged_defect() {
    let (store, _data_dir) = create_empty_store();
    let ingest_finding = |finding| {
        store.ingest_messages(&[make_finding_message(finding)]).unwrap();
    };
    ingest_finding(make_finding(2, 1));
    review_first_finding(&store, ReviewChange::Review(Some(ReviewStatus::Confirmed)));
    review_first_finding(&store, ReviewChange::Note("third disc".into()));

    ingest_finding(Finding { merged_into: Some(make_finding(1, 1).id), ..make_finding(2, 2) });
    ingest_finding(make_finding(1, 1));
    ingest_finding(make_finding(1, 2));
    let summaries = load_report(&store).findings;
    let reviews: Vec<_> =
        summaries.iter().map(|it| (it.finding.number, it.review.review_status, it.review.note.as_str())).collect();
    assert_eq!(reviews, [(1, Some(ReviewStatus::Confirmed), "third disc")]);
}

#[test]
fn imported_rejection_covers_the_image_of_the_same_import() {
    let (source_store, source_dir) = create_populated_store();
    let (ground_store, _ground_dir) = create_empty_store();
    ground_store.import_directory(source_dir.path()).unwrap();

    let mut newer_images = [(EvidenceImage::example(EvidenceKind::Crop), EMPTY_JPEG.to_vec())];
    source_store.save_and_enqueue_images(&mut newer_images).unwrap();
    review_first_finding(&source_store, REJECT);
    ground_store.import_directory(source_dir.path()).unwrap();
    assert!(load_report(&ground_store).findings[0].is_rejected());
}

#[test]
fn replaced_image_is_pruned_only_if_nobody_reviewed_it() {
    for is_reviewed in [false, true] {
        let (store, data_dir) = create_populated_store();
        if is_reviewed {
            review_first_finding(&store, REJECT);
        }
        let first_crop = EvidenceImage::example(EvidenceKind::Crop);
        store.save_and_enqueue_images(&mut [(first_crop.clone(), EMPTY_JPEG.to_vec())]).unwrap();
        store.prune_files(u64::MAX).unwrap();
        assert_eq!(data_dir.path().join(first_crop.relative_path()).exists(), is_reviewed);
        assert_eq!(load_report(&store).findings[0].evidence_image(EvidenceKind::Crop).unwrap().revision, 2);
    }
}

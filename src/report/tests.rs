//! The rules of tower status and reviews, on small sets of records. `store::tests` has the randomised tests.

use nalgebra::Vector3;
use uuid::Uuid;

use super::*;
use crate::types::{
    CaptureTime, Finding, GeoPoint, IncompleteReason, ObservationRecord, Record, RecordDetail, ReviewChange,
    ReviewEvent, ReviewField, ReviewStatus, ReviewSubject, Submap, Tower, TowerResult, TowerResultRecord, TowerStatus,
};

const JANUARY: &str = "2027-01-15T08:00:00Z";
const NOVEMBER: &str = "2027-11-15T08:00:00Z";
const REJECT: ReviewChange = ReviewChange::Review(Some(ReviewStatus::Rejected));
const CONFIRM: ReviewChange = ReviewChange::Review(Some(ReviewStatus::Confirmed));

fn make_tower() -> Tower {
    Tower { string_count: Some(3), ..Tower::new("T1", GeoPoint::from_e7(-352_500_000, 1_491_250_000)) }
}

fn create_index(records: impl IntoIterator<Item = Record>) -> ReportIndex {
    let mut index = ReportIndex::new(ReportOptions { towers: vec![make_tower()], ..ReportOptions::default() });
    index.apply_records(records);
    index
}

/// A photo without a position, which shows `string_count` strings of the tower well.
fn make_photo(id: u128, time: Option<&str>, string_count: usize) -> Record {
    let captured_at = time.map(|time| time.parse::<CaptureTime>().unwrap());
    let date = captured_at.map(|time| time.local.date());
    let submap = Submap { date, gnss_bias_sigma_m: Vector3::zeros(), landmarks: Vec::new(), observations: Vec::new() };
    Record::Observation(Box::new(ObservationRecord {
        captured_at,
        source: Some("card/t1/photo.jpg".into()),
        unlocated_strings: vec![None; string_count],
        ..ObservationRecord::from_submap(Uuid::from_u128(id), submap, RecordDetail::Complete)
    }))
}

fn make_finding(id: u128, time: &str, merged_into: Option<u128>) -> Finding {
    let merged_into = merged_into.map(Uuid::from_u128);
    Finding { id: Uuid::from_u128(id), utc: time.parse().ok(), merged_into, ..Finding::example() }
}

fn add_finding(index: &mut ReportIndex, finding: Finding) {
    index.apply_records([Record::Finding(finding.into())]);
}

fn get_finding(index: &ReportIndex, id: u128) -> FindingSummary {
    index.summarize_finding(Uuid::from_u128(id)).unwrap()
}

fn get_tower(index: &ReportIndex) -> TowerSummary {
    index.summarize_tower(make_tower().id()).unwrap()
}

/// Applies the event of a person who was shown `summary`.
fn add_review(index: &mut ReportIndex, summary: &FindingSummary, change: ReviewChange) {
    index.apply_records([Record::Review(summary.create_event(change, Uuid::new_v4()))]);
}

fn review_current(index: &mut ReportIndex, id: u128, change: ReviewChange) {
    add_review(index, &get_finding(index, id), change);
}

#[test]
fn latest_inspection_decides_and_an_undated_one_may_be_the_latest() {
    for (photos, expected_status) in [
        ([(Some(JANUARY), 3), (Some(NOVEMBER), 2)], TowerStatus::Incomplete),
        ([(Some(JANUARY), 2), (Some(NOVEMBER), 3)], TowerStatus::NoDefect),
        ([(Some(JANUARY), 2), (Some(JANUARY), 2)], TowerStatus::Incomplete),
        ([(None, 2), (Some(NOVEMBER), 3)], TowerStatus::Incomplete),
        ([(None, 3), (Some(NOVEMBER), 2)], TowerStatus::Incomplete),
    ] {
        let index = create_index((0..).zip(photos).map(|(id, (time, count))| make_photo(id, time, count)));
        assert_eq!(get_tower(&index).status, Some(expected_status), "{photos:?}");
    }
}

#[test]
fn defect_stays_open_until_repaired_and_reopens_only_for_a_later_sighting() {
    let mut index = create_index([make_photo(1, Some(NOVEMBER), 3)]);
    add_finding(&mut index, make_finding(1, JANUARY, None));
    assert_eq!(get_tower(&index).status, Some(TowerStatus::Defect));
    assert_eq!(get_finding(&index, 1).recurrence, Recurrence::NotSeenAgain);

    review_current(&mut index, 1, ReviewChange::Repaired(true));
    add_finding(&mut index, make_finding(2, "2026-06-01T08:00:00Z", Some(1)));
    assert_eq!(get_tower(&index).status, Some(TowerStatus::NoDefect));

    add_finding(&mut index, make_finding(3, NOVEMBER, Some(1)));
    let summary = get_finding(&index, 1);
    assert!(summary.is_open() && summary.review.is_reopened);
    assert_eq!(summary.recurrence, Recurrence::SeenAgain);
    assert_eq!(summary.inspections, ["2026-06-01", "2027-01-15", "2027-11-15"]);
}

#[test]
fn merge_inherits_no_rejection_crosses_no_class_and_can_be_undone() {
    let mut index = create_index([]);
    add_finding(&mut index, make_finding(1, JANUARY, None));
    review_current(&mut index, 1, REJECT);
    add_finding(&mut index, Finding { class: "flashover".into(), ..make_finding(2, JANUARY, Some(1)) });
    assert!(get_finding(&index, 1).is_rejected() && get_finding(&index, 2).is_open());

    add_finding(&mut index, make_finding(3, JANUARY, Some(1)));
    let merged = get_finding(&index, 3);
    assert!(merged.is_open() && merged.review.has_unreviewed_evidence);

    let subject = ReviewSubject::Finding(Uuid::from_u128(3));
    let detach_event = ReviewEvent { subject, ..merged.create_event(ReviewChange::Detached(true), Uuid::new_v4()) };
    index.apply_records([Record::Review(detach_event)]);
    assert!(get_finding(&index, 1).is_rejected() && get_finding(&index, 3).is_open());

    review_current(&mut index, 3, ReviewChange::Detached(false));
    assert_eq!(get_finding(&index, 3), merged);
}

#[test]
fn undoing_a_merge_does_not_revive_a_superseded_rejection() {
    let mut index = create_index([]);
    add_finding(&mut index, make_finding(2, JANUARY, Some(1)));
    review_current(&mut index, 2, REJECT);
    let detach_event = get_finding(&index, 2).create_event(ReviewChange::Detached(true), Uuid::new_v4());
    add_finding(&mut index, make_finding(1, JANUARY, None));
    review_current(&mut index, 1, CONFIRM);
    index.apply_records([Record::Review(detach_event)]);
    let detached = get_finding(&index, 2);
    assert!(detached.is_open() && detached.members.len() == 1);
}

#[test]
fn concurrent_events_conflict_only_in_the_same_field_and_keep_the_defect_open() {
    let mut index = create_index([]);
    add_finding(&mut index, make_finding(1, JANUARY, None));
    let unreviewed = get_finding(&index, 1);
    add_review(&mut index, &unreviewed, REJECT);
    add_review(&mut index, &unreviewed, ReviewChange::Note("disc 1".into()));
    assert!(get_finding(&index, 1).is_rejected());

    add_review(&mut index, &unreviewed, CONFIRM);
    add_review(&mut index, &unreviewed, ReviewChange::Note("disc 12".into()));
    let review = get_finding(&index, 1).review;
    assert_eq!((review.status, review.review_status), (FindingStatus::Open, None));
    assert_eq!(review.conflicts, [ReviewField::Review, ReviewField::Note]);
    assert!(["disc 1\ndisc 12", "disc 12\ndisc 1"].contains(&review.note.as_str()), "{}", review.note);

    review_current(&mut index, 1, REJECT);
    assert!(get_finding(&index, 1).is_open());
    review_current(&mut index, 1, ReviewChange::Note("discs 1 and 12".into()));
    assert!(get_finding(&index, 1).is_rejected());
}

#[test]
fn open_finding_without_a_position_blocks_the_towers_observed_at_that_time() {
    for (time, expected_reason) in [(JANUARY, Some(IncompleteReason::DefectNearby)), (NOVEMBER, None)] {
        let mut index = create_index([make_photo(1, Some(JANUARY), 3)]);
        add_finding(&mut index, Finding { position: None, ..make_finding(1, time, None) });
        assert_eq!(get_tower(&index).incomplete_reason, expected_reason);
    }
}

#[test]
fn finding_near_no_tower_belongs_to_the_tower_that_it_names_unless_that_is_on_another_line() {
    for (north_m, expected_status) in [(300.0, TowerStatus::Defect), (50_000.0, TowerStatus::NoDefect)] {
        let mut index = create_index([make_photo(1, Some(JANUARY), 3)]);
        let mut finding = Finding { tower: Some("T1".into()), ..make_finding(1, JANUARY, None) };
        finding.position.as_mut().unwrap().point = make_tower().position.offset_by_ned(Vector3::x() * north_m);
        add_finding(&mut index, finding);
        assert_eq!(get_tower(&index).status, Some(expected_status));
    }
}

#[test]
fn check_applies_only_to_the_observations_that_were_shown() {
    let mut index = create_index([make_photo(1, Some(JANUARY), 3)]);
    let event = ReviewEvent {
        id: Uuid::new_v4(),
        subject: ReviewSubject::Tower(make_tower().id()),
        change: ReviewChange::Checked(true),
        author: Some("reviewer".into()),
        time: None,
        evidence: get_tower(&index).evidence,
        supersedes: Vec::new(),
    };
    assert_eq!(get_tower(&index).check, None);
    index.apply_records([Record::Review(event.clone())]);
    assert_eq!(get_tower(&index).check, Some(event));
    index.apply_records([make_photo(2, Some(NOVEMBER), 3)]);
    assert_eq!((get_tower(&index).status, get_tower(&index).check), (Some(TowerStatus::NoDefect), None));
}

#[test]
fn result_without_observations_passes_only_with_a_stated_count_and_its_findings() {
    let summarize_result = |status, strings_per_tower| {
        let result = TowerResult { status, incomplete_reason: None, strings_seen: 6, ..TowerResult::example() };
        let mut index = ReportIndex::new(ReportOptions { strings_per_tower, ..ReportOptions::default() });
        index.apply_records([Record::TowerResult(TowerResultRecord { id: 1, revision: 1, result })]);
        let summary = get_tower(&index);
        (summary.status.unwrap(), summary.incomplete_reason)
    };
    let mut index = create_index([]);
    let result = TowerResult { strings_seen: 6, ..TowerResult::example() };
    index.apply_records([Record::TowerResult(TowerResultRecord { id: 1, revision: 1, result })]);
    assert_eq!(get_tower(&index).incomplete_reason, Some(IncompleteReason::Blurred));

    let unknown_count = (TowerStatus::Incomplete, Some(IncompleteReason::UnknownStringCount));
    assert_eq!(summarize_result(TowerStatus::NoDefect, None), unknown_count);
    assert_eq!(summarize_result(TowerStatus::NoDefect, Some(6)), (TowerStatus::NoDefect, None));
    assert_eq!(summarize_result(TowerStatus::NoDefect, Some(9)).0, TowerStatus::Incomplete);
    assert_eq!(summarize_result(TowerStatus::Defect, Some(6)), (TowerStatus::Defect, None));
}

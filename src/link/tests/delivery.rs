//! Delivery of findings and thumbnails over the simulated radio: completeness, latency and rate limit.

use std::collections::HashSet;

use mavlink::dialects::ardupilotmega::MavMessage;

use super::harness::{TestHarness, make_finding, make_gcs_heartbeat, make_receiver, make_scheduler};
use crate::link::codec::observation_tests::make_observation;
use crate::report::ReportOptions;
use crate::store::{ChangeCursor, Store};
use crate::types::{EvidenceKind, Fault, Finding, GeoPoint, MonotonicTime, Record, TowerResult};

/// The rate limiter's burst allowance, plus one status text and one heartbeat.
const BURST_BYTES: f64 = 340.0;
/// A longer TUNNEL payload belongs to an outbox message, not to a status message.
const MAX_STATUS_PAYLOAD_BYTES: u8 = 64;

/// Everything in a store that the radio delivers, in a canonical order.
#[derive(PartialEq)]
struct StoreContents {
    findings: Vec<Finding>,
    /// The JPEG of each finding that has one.
    thumbnails: Vec<Option<Vec<u8>>>,
    tower_results: Vec<Option<TowerResult>>,
}

fn load_contents(store: &Store) -> StoreContents {
    let mut report = store.load_report(ReportOptions::default()).unwrap();
    report.findings.sort_by_key(|summary| summary.finding.number);
    report.towers.sort_by(|left, right| left.tower.name.cmp(&right.tower.name));
    let thumbnail_records = report.findings.iter().map(|summary| summary.evidence_image(EvidenceKind::Thumbnail));
    StoreContents {
        findings: report.findings.iter().map(|summary| summary.finding.clone()).collect(),
        thumbnails: thumbnail_records
            .map(|record| record.map(|image| store.read_jpeg(image).unwrap().expect("the file exists")))
            .collect(),
        tower_results: report.towers.iter().map(|tower| tower.to_result()).collect(),
    }
}

/// Counts the fragments of outbox messages that the drone sent after `since`.
fn count_fragments(harness: &TestHarness, since: MonotonicTime) -> usize {
    let is_fragment = |message: &MavMessage| match message {
        MavMessage::TUNNEL(frame) => frame.payload_length > MAX_STATUS_PAYLOAD_BYTES,
        _ => false,
    };
    harness.sent_messages.iter().filter(|(sent_at, message)| *sent_at > since && is_fragment(message)).count()
}

fn is_defect_alert(message: &MavMessage) -> bool {
    matches!(message, MavMessage::STATUSTEXT(text) if text.text.starts_with(b"Defect"))
}

/// Saves the finding `number`. With every tenth, also a thumbnail, a tower result and a revision of a random finding.
fn save_records(harness: &mut TestHarness, number: u32) {
    harness.save_finding(&make_finding(number));
    if number.is_multiple_of(10) {
        harness.save_thumbnail(make_finding(number).id);
        let position = GeoPoint::from_e7(-352_500_000 + (number / 30) as i32 * 30_000, 1_491_250_000);
        let tower_result = TowerResult { tower: format!("L4-{}", number / 30), position, ..TowerResult::example() };
        harness.onboard_store.save_and_enqueue_tower_result(&tower_result).unwrap();
        let earlier_finding = make_finding(harness.rng.u32(1..=number));
        harness.save_finding(&Finding { revision: number, score: number as f32 / 1e3, ..earlier_finding });
    }
}

/// Restarts the drone or the ground station, each with a probability of 1%. Returns whether it did.
fn restart_at_random(harness: &mut TestHarness) -> bool {
    match harness.rng.u32(0..100) {
        0 => harness.scheduler = make_scheduler(),
        1 => harness.receiver = make_receiver(),
        _ => return false,
    }
    true
}

#[test]
fn thousand_findings_are_each_stored_once_despite_loss_outages_and_restarts() {
    const LOSS_PROBABILITY: f64 = 0.3;
    for seed in 0..3 {
        let mut harness = TestHarness::new(seed, LOSS_PROBABILITY);
        let mut restart_count = 0;
        let mut outage_ends_at = MonotonicTime::default();
        for number in 1..=1000 {
            save_records(&mut harness, number);
            if number % 400 == 100 {
                outage_ends_at = harness.now + 300.0;
            }
            if restart_at_random(&mut harness) {
                restart_count += 1;
            }
            harness.loss_probability = if harness.now < outage_ends_at { 1.0 } else { LOSS_PROBABILITY };
            let pause_s = 6.0 * harness.rng.f64();
            harness.run_for(pause_s);
        }
        harness.loss_probability = LOSS_PROBABILITY;
        while harness.scheduler.build_status().backlog > 0 {
            assert!(harness.now.0 < 6000.0, "seed {seed}: {:?}", harness.scheduler.build_status());
            harness.run_for(10.0);
        }

        let ground_contents = load_contents(&harness.ground_store);
        assert!(load_contents(&harness.onboard_store) == ground_contents, "seed {seed}");
        assert_eq!(ground_contents.findings.len(), 1000, "seed {seed}");
        assert!(restart_count > 5, "seed {seed}");
        let distinct_revisions: HashSet<_> =
            harness.received_findings.iter().map(|(_, finding)| (finding.id, finding.revision)).collect();
        assert_eq!(distinct_revisions.len(), harness.received_findings.len());
        // A restart resets the rate limiter, which permits a second burst.
        let max_excess_bytes = harness.downlink_channel.max_excess_bytes.max(harness.uplink_channel.max_excess_bytes);
        assert!(max_excess_bytes <= 2.0 * BURST_BYTES, "seed {seed}");
        println!("seed {seed}: done after {:.0} s, with {restart_count} restarts", harness.now.0);
    }
}

#[test]
fn alert_finding_and_thumbnail_meet_latency_limits_at_ten_percent_loss() {
    const FINDING_COUNT: usize = 200;
    const P95_INDEX: usize = FINDING_COUNT * 95 / 100 - 1;
    let mut harness = TestHarness::new(7, 0.1);
    let mut alert_delays_s = Vec::new();
    let mut finding_delays_s = Vec::new();
    let mut thumbnail_delays_s = Vec::new();
    for number in 1..=FINDING_COUNT as u32 {
        let pause_s = 10.0 + harness.rng.f64();
        harness.run_for(pause_s);
        let saved_at = harness.now;
        let finding = make_finding(number);
        harness.save_finding(&finding);
        harness.save_thumbnail(finding.id);
        harness.run_for(20.0);

        let (alert_at, _) = harness.sent_messages.iter().rfind(|(_, message)| is_defect_alert(message)).unwrap();
        let (finding_at, _) = harness.received_findings.iter().find(|(_, received)| received.id == finding.id).unwrap();
        let (thumbnail_at, _) =
            harness.received_images.iter().find(|(_, image)| image.finding_id == finding.id).unwrap();
        alert_delays_s.push(*alert_at - saved_at);
        finding_delays_s.push(*finding_at - saved_at);
        thumbnail_delays_s.push(*thumbnail_at - saved_at);
    }
    for delays_s in [&mut alert_delays_s, &mut finding_delays_s, &mut thumbnail_delays_s] {
        delays_s.sort_by(f64::total_cmp);
    }
    let max_alert_s = alert_delays_s[FINDING_COUNT - 1];
    let finding_p95_s = finding_delays_s[P95_INDEX];
    let thumbnail_p95_s = thumbnail_delays_s[P95_INDEX];
    println!(
        "slowest alert {max_alert_s:.2} s; 95% of reports {finding_p95_s:.2} s, of thumbnails {thumbnail_p95_s:.2} s"
    );
    assert!(alert_delays_s[0] > 0.0);
    assert!(max_alert_s <= 0.1);
    assert!(finding_p95_s <= 2.0);
    assert!(thumbnail_p95_s <= 15.0);
}

#[test]
fn burst_of_hundred_findings_stays_within_rate_limit_and_thumbnails_are_sent_last() {
    let mut harness = TestHarness::new(1, 0.0);
    harness.run_for(3.0);
    for number in 1..=100 {
        harness.save_finding(&make_finding(number));
        harness.save_thumbnail(make_finding(number).id);
        harness.run_for(0.1);
    }
    harness.run_for(1000.0);

    let max_excess_bytes = harness.downlink_channel.max_excess_bytes;
    assert!(max_excess_bytes <= BURST_BYTES, "{max_excess_bytes}");
    let ids_with_thumbnail: HashSet<_> = harness.received_images.iter().map(|(_, image)| image.finding_id).collect();
    assert_eq!(ids_with_thumbnail.len(), 100);
    assert_eq!(harness.received_findings.len(), 100);
    let (last_finding_at, _) = harness.received_findings[99];
    let (first_thumbnail_at, _) = harness.received_images[0];
    assert!(last_finding_at < first_thumbnail_at);
    let alerts: Vec<_> = harness.sent_messages.iter().filter(|(_, message)| is_defect_alert(message)).collect();
    assert!(alerts.len() <= 9);
    assert!(alerts.iter().all(|(sent_at, _)| sent_at.0 < 15.0));
}

#[test]
fn unacknowledged_messages_stop_retrying_and_resume_after_ack() {
    let mut harness = TestHarness::new(1, 1.0);
    for number in 1..=20 {
        harness.save_finding(&make_finding(number));
    }
    harness.run_for(300.0);
    harness.scheduler = make_scheduler();
    harness.run_for(300.0);
    assert_eq!(count_fragments(&harness, MonotonicTime(0.0)), 40);
    harness.save_finding(&make_finding(21));
    harness.run_for(10.0);
    let status = harness.scheduler.build_status();
    assert_eq!(status.backlog, 21);
    assert_eq!(status.faults, [Fault::Unacknowledged]);

    harness.loss_probability = 0.0;
    harness.run_for(30.0);
    let status = harness.scheduler.build_status();
    assert_eq!(harness.received_findings.len(), 21);
    assert_eq!(status.backlog, 0);
    assert_eq!(status.faults, []);
}

#[test]
fn one_way_link_delivers_findings_saved_while_out_of_range() {
    let mut harness = TestHarness::new(1, 0.0);
    harness.is_one_way = true;
    for second in 0..120 {
        let is_in_range = !(10..70).contains(&second);
        harness.loss_probability = if is_in_range { 0.0 } else { 1.0 };
        if is_in_range {
            harness.scheduler.handle_message(harness.now, &make_gcs_heartbeat());
        }
        if second % 5 == 0 && second < 80 {
            harness.save_finding(&make_finding(second + 1));
        }
        harness.run_for(1.0);
    }
    assert_eq!(harness.received_findings.len(), 16);
    assert_eq!(harness.scheduler.build_status().backlog, 16);
}

#[test]
fn restarted_drone_sends_only_missing_fragments() {
    let mut harness = TestHarness::new(1, 0.0);
    harness.run_for(3.0);
    harness.save_thumbnail(make_finding(1).id);
    while count_fragments(&harness, MonotonicTime(0.0)) < 9 {
        harness.run_for(0.1);
    }
    harness.scheduler = make_scheduler();
    let restarted_at = harness.now;
    harness.run_for(20.0);
    assert_eq!(harness.received_images.len(), 1);
    let fragment_count = count_fragments(&harness, restarted_at);
    assert!(fragment_count <= 4, "{fragment_count}");
}

fn count_received_observations(harness: &TestHarness) -> usize {
    let records = harness.ground_store.load_records(&mut ChangeCursor::default()).unwrap();
    records.iter().filter(|record| matches!(record, Record::Observation(_))).count()
}

#[test]
fn observations_are_withheld_from_an_older_station_and_sent_after_its_upgrade() {
    let mut harness = TestHarness::new(1, 0.0);
    harness.is_station_older = true;
    harness.run_for(3.0);
    for seed in 0..20 {
        harness.onboard_store.save_and_enqueue_observation(&make_observation(seed, 6, 0)).unwrap();
    }
    harness.save_finding(&make_finding(1));
    harness.save_thumbnail(make_finding(1).id);
    harness.run_for(15.0);
    assert_eq!((harness.received_findings.len(), harness.received_images.len()), (1, 1));

    let idle_since = harness.now;
    harness.scheduler = make_scheduler();
    harness.run_for(120.0);
    assert_eq!(count_fragments(&harness, idle_since), 0);
    assert!(harness.scheduler.next_batch_request(harness.now).is_none());
    assert_eq!((count_received_observations(&harness), harness.scheduler.build_status().backlog), (0, 20));

    harness.is_station_older = false;
    harness.run_for(90.0);
    assert_eq!((count_received_observations(&harness), harness.scheduler.build_status().backlog), (20, 0));
}

#[test]
fn oversized_message_stays_in_the_backlog_and_blocks_nothing() {
    let mut harness = TestHarness::new(1, 0.0);
    for seed in 0..10 {
        harness.onboard_store.save_and_enqueue_observation(&make_observation(seed, 200, 0)).unwrap();
    }
    harness.save_thumbnail(make_finding(1).id);
    harness.run_for(20.0);
    assert_eq!(harness.received_images.len(), 1);
    assert_eq!(harness.scheduler.build_status().backlog, 10);
    assert!(harness.scheduler.next_batch_request(harness.now).is_none());
}

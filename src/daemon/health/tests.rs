//! What the health monitor derives from events, and from their absence.

use std::time::Duration;

use tokio::time::timeout;

use super::*;
use crate::config::Config;

fn spawn_monitor(stall_timeout_s: f64) -> (DaemonContext, HealthHandle) {
    let mut config = Config::default();
    config.camera.stall_timeout_s = stall_timeout_s;
    let context = DaemonContext::new(config);
    let health = HealthHandle::spawn_monitor(&context);
    (context, health)
}

async fn wait_for_vision_state(health: &HealthHandle, expected: VisionState) -> HealthSnapshot {
    let mut snapshots = health.snapshots.clone();
    let matching_snapshot = snapshots.wait_for(|snapshot| snapshot.health.vision_state == expected);
    *timeout(Duration::from_secs(10), matching_snapshot).await.unwrap().unwrap()
}

#[test]
fn stale_vision_sample_is_too_slow_if_frames_are_dropped_and_otherwise_no_camera() {
    let stall_timeout_s = 2.0;
    let sample = VisionSample { state: Ok("cpu"), sampled_at: MonotonicTime(10.0), dropped_frame_count: 5 };
    assert_eq!(sample.derive_state(MonotonicTime(12.0), 6, stall_timeout_s), Ok("cpu"));
    assert_eq!(sample.derive_state(MonotonicTime(12.1), 6, stall_timeout_s), Err(Fault::TooSlow));
    assert_eq!(sample.derive_state(MonotonicTime(12.1), 5, stall_timeout_s), Err(Fault::NoCamera));

    let loading_sample = VisionSample { state: Err(Fault::Loading), ..sample };
    assert_eq!(loading_sample.derive_state(MonotonicTime(600.0), 6, stall_timeout_s), Err(Fault::Loading));
}

#[tokio::test]
async fn stall_is_published_without_an_event() {
    let (context, health) = spawn_monitor(0.05);
    health.send(HealthEvent::VisionSampled(VisionSample::new(&context, Ok("cpu")))).await;
    let snapshot = wait_for_vision_state(&health, Err(Fault::NoCamera)).await;
    assert!(!snapshot.is_stuck);
    assert!(health.fetch_status().await.faults.contains(&Fault::NoCamera));
}

#[tokio::test]
async fn analysis_failure_is_published_as_stuck() {
    let (context, health) = spawn_monitor(60.0);
    assert!(health.is_loading().await);
    health.send_or_drop(HealthEvent::VisionSampled(VisionSample::new(&context, Err(Fault::AnalysisFailed))));
    assert!(!health.is_loading().await);
    assert!(wait_for_vision_state(&health, Err(Fault::AnalysisFailed)).await.is_stuck);
}

#[tokio::test]
async fn ack_of_earlier_test_alert_does_not_count_for_new_one() {
    let (_context, health) = spawn_monitor(60.0);
    health.send(HealthEvent::TestAlertRequested).await;
    for (test_alert_id, expected) in [(0, false), (1, true)] {
        let state = RadioStatus { is_test_acknowledged: true, ..RadioStatus::default() };
        health.send(HealthEvent::RadioSampled(RadioSample { state, test_alert_id, ..RadioSample::default() })).await;
        assert_eq!(health.fetch_status().await.radio.is_test_acknowledged, expected);
    }
}

#[tokio::test]
async fn full_queue_drops_and_counts_periodic_events() {
    let (context, health) = spawn_monitor(60.0);
    // The test's runtime has one thread, so the monitor does not run during this loop.
    for _ in 0..EVENT_QUEUE_CAPACITY + 3 {
        health.send_or_drop(HealthEvent::VisionSampled(VisionSample::new(&context, Ok("cpu"))));
    }
    assert_eq!(health.dropped_event_count.load(Ordering::Relaxed), 3);
}

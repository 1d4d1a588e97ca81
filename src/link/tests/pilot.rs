//! Content and timing of the status texts, map markers and defect counts that the pilot receives.

use mavlink::dialects::ardupilotmega::{HEARTBEAT_DATA, MavMessage, MavModeFlag, MavType};

use super::harness::{
    DRONE_SYSTEM_ID, HEALTHY, TICK_S, make_alert, make_finding, make_frame, make_gcs_heartbeat, make_scheduler,
};
use crate::link::{DownlinkScheduler, Health, PilotNotification, StatusText};
use crate::mav::{Identity, ReceivedFrame};
use crate::types::{Fault, Finding, MonotonicTime, TowerResult};

const TICKS_PER_SECOND: u32 = 50;

/// Runs a scheduler, calling `on_second` at the start of each second. Returns each sent message with its second.
fn run_scheduler(
    duration_s: u32,
    health: Health,
    on_second: impl Fn(u32, MonotonicTime, &mut DownlinkScheduler),
) -> Vec<(u32, MavMessage)> {
    let mut scheduler = make_scheduler();
    let mut sent_messages = Vec::new();
    for second in 0..duration_s {
        for tick in 0..TICKS_PER_SECOND {
            let now = MonotonicTime(f64::from(second) + f64::from(tick) * TICK_S);
            scheduler.update_health(now, health);
            if tick == 0 {
                on_second(second, now, &mut scheduler);
            }
            if let Some(message) = scheduler.next_message(now, || None) {
                sent_messages.push((second, message));
            }
        }
    }
    sent_messages
}

/// Like `run_scheduler`, but returns only the status texts, each as `SECOND TEXT`.
fn collect_status_texts(
    duration_s: u32,
    health: Health,
    on_second: impl Fn(u32, MonotonicTime, &mut DownlinkScheduler),
) -> Vec<String> {
    let format_text = |(second, message)| match message {
        MavMessage::STATUSTEXT(text) => Some(format!("{second} {}", text.text.to_str().unwrap())),
        _ => None,
    };
    run_scheduler(duration_s, health, on_second).into_iter().filter_map(format_text).collect()
}

fn make_autopilot_frame(message: MavMessage) -> ReceivedFrame {
    make_frame(DRONE_SYSTEM_ID, Identity::AUTOPILOT_COMPONENT_ID, message)
}

#[test]
fn alerts_are_spaced_bursts_are_summarised_and_keepalive_has_defect_count() {
    let texts = collect_status_texts(90, HEALTHY, |second, now, scheduler| {
        let finding_numbers = match second {
            10 => 1..3,
            20 => 3..9,
            _ => return,
        };
        for number in finding_numbers {
            scheduler.enqueue_notification(now, make_alert(&make_finding(number)));
        }
    });
    let expected = [
        "0 Inspection ready",
        "10 Defect 1: missing disc, L4-0, 2 o'clock",
        "11 Defect 2: missing disc, L4-0, 2 o'clock",
        "20 Defects 3 to 8: 6 new, L4-0",
        "80 Inspection running, defects so far: 8",
    ];
    assert_eq!(texts, expected);
}

#[test]
fn autopilot_warnings_delay_an_alert_up_to_the_maximum_holdoff() {
    for (warnings_end_s, expected_alert_s) in [(9, 10), (10, 14), (40, 25)] {
        let texts = collect_status_texts(40, HEALTHY, |second, now, scheduler| {
            if (9..warnings_end_s).contains(&second) {
                scheduler.handle_message(now, &make_autopilot_frame(StatusText::warning("Battery low").to_message()));
            }
            if second == 10 {
                scheduler.enqueue_notification(now, make_alert(&make_finding(1)));
            }
        });
        assert!(texts[1].starts_with(&format!("{expected_alert_s} Defect 1")), "{texts:?}");
    }
}

#[test]
fn fault_is_repeated_on_arming_and_every_30_seconds() {
    let health = Health { vision_state: Err(Fault::Black), ..HEALTHY };
    let texts = collect_status_texts(70, health, |second, now, scheduler| {
        let base_mode = if second >= 20 { MavModeFlag::MAV_MODE_FLAG_SAFETY_ARMED } else { MavModeFlag::empty() };
        let heartbeat = HEARTBEAT_DATA { mavtype: MavType::MAV_TYPE_QUADROTOR, base_mode, ..Default::default() };
        scheduler.handle_message(now, &make_autopilot_frame(MavMessage::HEARTBEAT(heartbeat)));
    });
    assert_eq!(texts, [5, 20, 35, 65].map(|second| format!("{second} Inspection blind: the picture is black")));
}

#[test]
fn reconnected_gcs_receives_missed_notifications_and_health() {
    let texts = collect_status_texts(60, HEALTHY, |second, now, scheduler| {
        if !(20..40).contains(&second) {
            scheduler.handle_message(now, &make_gcs_heartbeat());
        }
        match second {
            10 | 25 => scheduler.enqueue_notification(now, make_alert(&make_finding(second))),
            30 => scheduler.enqueue_notification(now, PilotNotification::Reinspect(TowerResult::example())),
            _ => {}
        }
    });
    let expected_after_reconnect =
        ["40 Missed defect 25: missing disc, L4-2", "41 Look again: L4-17, blurred, 4 of 6", "43 Inspection ready"];
    assert_eq!(texts[4..], expected_after_reconnect);
}

#[test]
fn map_marker_is_debounced_and_merged_finding_leaves_the_defect_count() {
    let sent_messages = run_scheduler(30, HEALTHY, |second, now, scheduler| {
        // The latitude identifies the revision that a marker was built from.
        let mut revised = Finding { revision: second, ..make_finding(1) };
        revised.position.as_mut().unwrap().point.latitude_deg = f64::from(second);
        match second {
            5 => {
                scheduler.enqueue_notification(now, make_alert(&make_finding(1)));
                scheduler.enqueue_notification(now, make_alert(&make_finding(2)));
            }
            7 => scheduler.update_finding(now, &Finding { merged_into: Some(revised.id), ..make_finding(2) }),
            6 | 8 | 20 => scheduler.update_finding(now, &revised),
            _ => {}
        }
    });
    let mut markers = Vec::new();
    let mut defect_counts = Vec::new();
    for (second, message) in sent_messages {
        match message {
            MavMessage::CAMERA_IMAGE_CAPTURED(marker) => markers.push((second, marker.lat)),
            MavMessage::NAMED_VALUE_FLOAT(defect_count) => defect_counts.push(defect_count.value),
            _ => {}
        }
    }
    defect_counts.dedup();
    assert_eq!(markers, [(11, 80_000_000)]);
    assert_eq!(defect_counts, [0.0, 2.0, 1.0]);
}

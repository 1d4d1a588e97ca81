//! A drone and a ground station with real stores, on simulated time, connected by a lossy simulated radio.

use std::collections::VecDeque;

use fastrand::Rng;
use mavlink::dialects::ardupilotmega::{HEARTBEAT_DATA, MavMessage, MavType};
use mavlink::{MavHeader, MavlinkVersion};
use tempfile::TempDir;
use uuid::Uuid;

use crate::link::radio::fragmentation::SelectiveAck;
use crate::link::{ArqReceiver, DownlinkScheduler, Health, PilotNotification, StatusText};
use crate::mav::{Identity, RateLimiter, ReceivedFrame};
use crate::store::Store;
use crate::types::{EvidenceImage, EvidenceKind, Finding, GroundMessage, MonotonicTime};

pub const HEALTHY: Health =
    Health { vision_state: Ok("tensorrt"), has_position: true, is_saving: true, model_fault: None };
/// The tick interval of the daemon's MAVLink task.
pub const TICK_S: f64 = 0.02;
pub const DRONE_SYSTEM_ID: u8 = 1;
/// The rate limit of each end.
const BYTES_PER_SECOND: u32 = 300;
/// The number of frames that the autopilot buffers for the radio.
const RELAY_QUEUE_CAPACITY: usize = 3;
/// The capacity of a 57,600 baud radio that the autopilot's telemetry leaves free.
const RADIO_BYTES_PER_SECOND: f64 = 1500.0;
const DUPLICATION_PROBABILITY: f64 = 0.05;
const MAX_DELAY_S: f64 = 0.1;
/// Replaces `MAX_DELAY_S` for a frame that is reordered.
const MAX_REORDERED_DELAY_S: f64 = 2.0;
const MAX_THUMBNAIL_BYTES: usize = 1360;

pub fn make_scheduler() -> DownlinkScheduler {
    let identity = Identity::onboard(DRONE_SYSTEM_ID, MavlinkVersion::V2);
    let mut scheduler = DownlinkScheduler::new(identity, RateLimiter::new(BYTES_PER_SECOND, false), true);
    scheduler.is_identity_known = true;
    scheduler
}

pub fn make_receiver() -> ArqReceiver {
    ArqReceiver::new(RateLimiter::new(BYTES_PER_SECOND, false))
}

pub fn make_frame(system_id: u8, component_id: u8, message: MavMessage) -> ReceivedFrame {
    ReceivedFrame {
        header: MavHeader { system_id: system_id.into(), component_id, sequence: 0 },
        version: MavlinkVersion::V2,
        message,
        is_trusted: true,
    }
}

/// A heartbeat of the pilot's ground control station, with QGroundControl's default ids.
pub fn make_gcs_heartbeat() -> ReceivedFrame {
    let heartbeat = HEARTBEAT_DATA { mavtype: MavType::MAV_TYPE_GCS, ..Default::default() };
    make_frame(255, 190, MavMessage::HEARTBEAT(heartbeat))
}

pub fn make_finding(number: u32) -> Finding {
    let tower = Some(format!("L4-{}", number / 10));
    Finding { id: Uuid::from_u128(number.into()), number, tower, drone: Some(DRONE_SYSTEM_ID), ..Finding::example() }
}

pub fn make_alert(finding: &Finding) -> PilotNotification {
    PilotNotification::Defect(finding.clone().into(), StatusText::format_alert(finding, Some(60.0), 0.5))
}

/// One direction of the radio. It drops, duplicates and reorders frames.
#[derive(Default)]
pub struct SimulatedChannel {
    /// Frames that wait for the radio, with their sizes in bytes.
    relay_queue: VecDeque<(ReceivedFrame, usize)>,
    busy_until: MonotonicTime,
    /// Transmitted frames, with their arrival times.
    in_flight: Vec<(MonotonicTime, ReceivedFrame)>,
    /// The level of a leaky bucket that drains at `BYTES_PER_SECOND`.
    excess_bytes: f64,
    /// The most by which the sender has exceeded its rate limit over any interval.
    pub max_excess_bytes: f64,
}

impl SimulatedChannel {
    /// Advances by one tick, and returns the frames that arrive.
    fn step(
        &mut self,
        now: MonotonicTime,
        sent_frame: Option<ReceivedFrame>,
        loss_probability: f64,
        rng: &mut Rng,
    ) -> Vec<ReceivedFrame> {
        self.excess_bytes = (self.excess_bytes - f64::from(BYTES_PER_SECOND) * TICK_S).max(0.0);
        if let Some(frame) = sent_frame {
            let frame_bytes = mavlink::write_v2_msg(&mut Vec::new(), frame.header, &frame.message).unwrap();
            self.excess_bytes += frame_bytes as f64;
            self.max_excess_bytes = self.max_excess_bytes.max(self.excess_bytes);
            if self.relay_queue.len() < RELAY_QUEUE_CAPACITY {
                self.relay_queue.push_back((frame, frame_bytes));
            }
        }
        if now >= self.busy_until
            && let Some((frame, frame_bytes)) = self.relay_queue.pop_front()
        {
            self.busy_until = now + frame_bytes as f64 / RADIO_BYTES_PER_SECOND;
            self.transmit_frame(&frame, loss_probability, rng);
        }
        self.in_flight.extract_if(.., |(arrives_at, _)| now >= *arrives_at).map(|(_, frame)| frame).collect()
    }

    fn transmit_frame(&mut self, frame: &ReceivedFrame, loss_probability: f64, rng: &mut Rng) {
        if rng.f64() < loss_probability {
            return;
        }
        let copy_count = if rng.f64() < DUPLICATION_PROBABILITY { 2 } else { 1 };
        for _ in 0..copy_count {
            let is_reordered = rng.f64() < loss_probability / 3.0;
            let max_delay_s = if is_reordered { MAX_REORDERED_DELAY_S } else { MAX_DELAY_S };
            self.in_flight.push((self.busy_until + max_delay_s * rng.f64(), frame.clone()));
        }
    }
}

pub struct TestHarness {
    pub now: MonotonicTime,
    pub rng: Rng,
    /// For each frame, in each direction.
    pub loss_probability: f64,
    /// Whether the ground station's frames are discarded.
    pub is_one_way: bool,
    /// Whether the ground station's acknowledgements lack the protocol version.
    pub is_station_older: bool,
    pub scheduler: DownlinkScheduler,
    pub receiver: ArqReceiver,
    pub onboard_store: Store,
    pub ground_store: Store,
    pub downlink_channel: SimulatedChannel,
    pub uplink_channel: SimulatedChannel,
    /// Every message that the drone sent, with its time.
    pub sent_messages: Vec<(MonotonicTime, MavMessage)>,
    /// The findings that were new or revised in the ground station's store, with their arrival times.
    pub received_findings: Vec<(MonotonicTime, Finding)>,
    pub received_images: Vec<(MonotonicTime, EvidenceImage)>,
    _directory: TempDir,
}

impl TestHarness {
    pub fn new(seed: u64, loss_probability: f64) -> Self {
        // A test makes thousands of commits with three fsyncs each, which is slow on a disk.
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self {
            now: MonotonicTime::default(),
            rng: Rng::with_seed(seed),
            loss_probability,
            is_one_way: false,
            is_station_older: false,
            scheduler: make_scheduler(),
            receiver: make_receiver(),
            onboard_store: Store::create(&directory.path().join("onboard")).unwrap(),
            ground_store: Store::create(&directory.path().join("ground")).unwrap(),
            downlink_channel: SimulatedChannel::default(),
            uplink_channel: SimulatedChannel::default(),
            sent_messages: Vec::new(),
            received_findings: Vec::new(),
            received_images: Vec::new(),
            _directory: directory,
        }
    }

    /// Saves `finding` on the drone, and alerts the pilot if it is the first revision.
    pub fn save_finding(&mut self, finding: &Finding) {
        self.onboard_store.save_and_enqueue_finding(finding).unwrap();
        self.scheduler.notify_outbox_changed();
        match finding.revision {
            1 => self.scheduler.enqueue_notification(self.now, make_alert(finding)),
            _ => self.scheduler.update_finding(self.now, finding),
        }
    }

    /// Saves a thumbnail of the maximum size, with random content, on the drone.
    pub fn save_thumbnail(&mut self, finding_id: Uuid) {
        let mut jpeg = b"\xff\xd8\xff\xe0".to_vec();
        jpeg.resize_with(MAX_THUMBNAIL_BYTES, || self.rng.u8(..));
        let image = EvidenceImage { finding_id, ..EvidenceImage::example(EvidenceKind::Thumbnail) };
        self.onboard_store.save_and_enqueue_images(&mut [(image, jpeg)]).unwrap();
        self.scheduler.notify_outbox_changed();
    }

    pub fn run_for(&mut self, duration_s: f64) {
        for _ in 0..(duration_s / TICK_S).round() as u32 {
            self.now = self.now + TICK_S;
            self.step_downlink();
            self.step_uplink();
        }
    }

    fn step_downlink(&mut self) {
        self.scheduler.update_health(self.now, HEALTHY);
        if let Some(request) = self.scheduler.next_batch_request(self.now) {
            self.onboard_store.report_results(&self.scheduler.take_delivery_results());
            let batch = self.onboard_store.next_batch(request).unwrap();
            self.scheduler.handle_outbox_batch(batch.items, batch.backlog);
        }
        let message = self.scheduler.next_message(self.now, || None);
        if let Some(message) = &message {
            self.sent_messages.push((self.now, message.clone()));
        }
        let sent_frame = message.map(|message| make_frame(DRONE_SYSTEM_ID, Identity::ONBOARD_COMPONENT_ID, message));
        for frame in self.downlink_channel.step(self.now, sent_frame, self.loss_probability, &mut self.rng) {
            self.receive_on_ground(&frame);
        }
    }

    fn receive_on_ground(&mut self, frame: &ReceivedFrame) {
        let Some(received) = self.receiver.handle_message(self.now, frame) else { return };
        let message = received.message.unwrap();
        for finding in self.ground_store.ingest_messages(std::slice::from_ref(&message)).unwrap() {
            self.received_findings.push((self.now, finding.clone()));
        }
        if let GroundMessage::EvidenceImage(image, _) = message {
            self.received_images.push((self.now, image));
        }
        self.receiver.mark_stored(received.system_id, received.id);
    }

    fn step_uplink(&mut self) {
        let Identity { system_id, component_id, .. } = Identity::GROUND;
        let mut message = self.receiver.next_message(self.now);
        if self.is_station_older
            && let Some(MavMessage::TUNNEL(frame)) = &mut message
        {
            // The version is the last entry.
            frame.payload_length -= size_of::<SelectiveAck>() as u8;
        }
        let sent_frame = match message {
            Some(message) if !self.is_one_way => Some(make_frame(system_id, component_id, message)),
            _ => None,
        };
        for frame in self.uplink_channel.step(self.now, sent_frame, self.loss_probability, &mut self.rng) {
            self.scheduler.handle_message(self.now, &frame);
        }
    }
}

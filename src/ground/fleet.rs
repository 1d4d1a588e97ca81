//! The live position, flight track and health of each drone, with the age of each value. Kept only in memory.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use mavlink::dialects::ardupilotmega::MavMessage;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::warn;

use crate::mav::{Identity, ReceivedFrame};
use crate::types::{GeoPoint, Link, MonotonicTime, ProtocolVersion, Status, VehiclePosition};

/// The minimum horizontal distance between consecutive track points.
const MIN_TRACK_STEP_M: f64 = 1.0;
const MAX_TRACK_POINTS: usize = 20_000;
/// `GLOBAL_POSITION_INT.hdg` is in centidegrees. A larger value means that the heading is unknown.
const MAX_HEADING_CENTIDEGREES: u16 = 36_000;
/// This many heartbeats of a daemon without a trusted TUNNEL frame indicate a link fault, not random packet loss.
const MAX_HEARTBEATS_WITHOUT_STATUS: u32 = 20;
/// During a link fault, a status is shown up to this age. Heartbeats are sent at 1 Hz.
const MAX_STATUS_AGE_DURING_LINK_FAULT_S: f64 = MAX_HEARTBEATS_WITHOUT_STATUS as f64;
/// A daemon sends its first heartbeats before it knows its aircraft's system id, so this many do not prove a drone.
const MAX_STARTUP_HEARTBEATS: u32 = 5;
/// The network link counts as up for this long after a status has arrived over it.
const NETWORK_LINK_TIMEOUT_S: f64 = 3.0;
const ID_CONFLICT_DISPLAY_DURATION_S: f64 = 10.0;

const NO_TUNNEL_MESSAGE: &str =
    "its heartbeats arrive by radio and its reports do not: the autopilot may not forward TUNNEL";
const WRONG_KEY_MESSAGE: &str = "its frames are not signed with this station's key";
const ID_CONFLICT_MESSAGE: &str = "two drones have this MAVLink system id, and are shown as one; give each its own";

#[derive(Default)]
pub struct Fleet {
    /// By MAVLink system id.
    drones: BTreeMap<u8, DroneState>,
    /// Incremented for each point that is added to any track, so that a client can request only the new points.
    pub track_version: u64,
    /// `None` if the ground station has no MAVLink connection.
    pub radio_state: Option<RadioStatus>,
}

/// The ground station's MAVLink connection. Its serialized form is `radio` in `GET /api/state`.
#[derive(Clone, Serialize)]
pub struct RadioStatus {
    pub address: String,
    pub is_open: bool,
}

#[derive(Default)]
struct DroneState {
    last_radio_message_at: Option<MonotonicTime>,
    last_network_message_at: Option<MonotonicTime>,
    status: Option<Timestamped<Status>>,
    position: Option<Timestamped<VehiclePosition>>,
    /// Oldest first.
    track: VecDeque<TrackPoint>,
    /// Reset by each trusted TUNNEL frame, which is the MAVLink message that carries a status.
    heartbeats_since_status: u32,
    /// Whether the daemon's latest frame passed the MAVLink signature check.
    is_trusted: bool,
    /// The [`Status::instance_id`] before the current one.
    previous_instance_id: Option<u32>,
    /// When two daemons were last detected under this system id.
    id_conflict_at: Option<MonotonicTime>,
    /// The last protocol version for which a mismatch was logged.
    logged_version: Option<ProtocolVersion>,
}

struct Timestamped<T> {
    value: T,
    received_at: MonotonicTime,
}

struct TrackPoint {
    /// The [`Fleet::track_version`] at which the point was added.
    version: u64,
    point: GeoPoint,
}

impl Fleet {
    /// Takes positions from the autopilot's frames, and the radio link's health from the daemon's frames.
    pub fn handle_mavlink(&mut self, now: MonotonicTime, frame: &ReceivedFrame) {
        let Ok(system_id) = u8::try_from(frame.header.system_id) else { return };
        match (frame.header.component_id, &frame.message) {
            (Identity::AUTOPILOT_COMPONENT_ID, MavMessage::GLOBAL_POSITION_INT(position)) => {
                let point = GeoPoint::from_e7(position.lat, position.lon);
                let is_heading_known = position.hdg <= MAX_HEADING_CENTIDEGREES;
                let heading_deg = is_heading_known.then_some(f32::from(position.hdg) / 100.0);
                self.update_position(now, system_id, VehiclePosition { point, heading_deg });
            }
            (Identity::ONBOARD_COMPONENT_ID, _) => {
                self.drones.entry(system_id).or_default().handle_daemon_frame(now, frame);
            }
            _ => {}
        }
    }

    pub fn handle_status(&mut self, now: MonotonicTime, link: Link, status: &Status) {
        // The daemon reports 0 until it has discovered its aircraft's system id.
        if status.system_id == 0 {
            return;
        }
        if let Some(position) = status.position {
            self.update_position(now, status.system_id, position);
        }
        self.drones.entry(status.system_id).or_default().handle_status(now, link, status);
    }

    /// The value of `drones` in `GET /api/state`, with only the track points added after `since_track_version`.
    pub fn to_json(&self, now: MonotonicTime, since_track_version: u64) -> Vec<Value> {
        self.drones
            .iter()
            .filter(|(_, drone)| drone.is_confirmed())
            .map(|(&system_id, drone)| drone.to_json(system_id, now, since_track_version))
            .collect()
    }

    fn update_position(&mut self, now: MonotonicTime, system_id: u8, position: VehiclePosition) {
        let point = position.point;
        if !point.is_valid() {
            return;
        }
        let drone = self.drones.entry(system_id).or_default();
        drone.position = Some(Timestamped { value: position, received_at: now });
        if drone.track.back().is_none_or(|last| last.point.ned_to(&point).xy().norm() >= MIN_TRACK_STEP_M) {
            self.track_version += 1;
            drone.track.push_back(TrackPoint { version: self.track_version, point });
            if drone.track.len() > MAX_TRACK_POINTS {
                drone.track.pop_front();
            }
        }
    }
}

impl DroneState {
    fn handle_daemon_frame(&mut self, now: MonotonicTime, frame: &ReceivedFrame) {
        self.last_radio_message_at = Some(now);
        self.is_trusted = frame.is_trusted;
        match frame.message {
            MavMessage::HEARTBEAT(_) => self.heartbeats_since_status = self.heartbeats_since_status.saturating_add(1),
            MavMessage::TUNNEL(_) if frame.is_trusted => self.heartbeats_since_status = 0,
            _ => {}
        }
    }

    fn handle_status(&mut self, now: MonotonicTime, link: Link, status: &Status) {
        self.detect_id_conflict(now, status.instance_id);
        if let Some(mismatch) = describe_version_mismatch(status.protocol_version)
            && self.logged_version.replace(status.protocol_version) != Some(status.protocol_version)
        {
            warn!("drone {}: {mismatch}", status.system_id);
        }
        // Each link reports its own backlog. The network link's status takes precedence while that link is up.
        let is_network_up = self.last_network_message_at.is_some_and(|time| now - time < NETWORK_LINK_TIMEOUT_S);
        if link == Link::Network || !is_network_up {
            self.status = Some(Timestamped { value: status.clone(), received_at: now });
        }
        match link {
            Link::Radio => self.last_radio_message_at = Some(now),
            Link::Network => self.last_network_message_at = Some(now),
        }
    }

    /// A restart changes the instance id once. It changes back only if two daemons use the same system id.
    fn detect_id_conflict(&mut self, now: MonotonicTime, received_instance_id: u32) {
        let Some(status) = &self.status else { return };
        let current_instance_id = status.value.instance_id;
        if received_instance_id != current_instance_id {
            let has_changed_back = self.previous_instance_id == Some(received_instance_id);
            self.id_conflict_at = has_changed_back.then_some(now);
            self.previous_instance_id = Some(current_instance_id);
        }
    }

    /// False while the system id may be only the provisional id of a starting daemon.
    fn is_confirmed(&self) -> bool {
        self.status.is_some() || self.position.is_some() || self.heartbeats_since_status > MAX_STARTUP_HEARTBEATS
    }

    /// Explains why heartbeats arrive over the radio link but status messages do not.
    fn diagnose_link_fault(&self) -> Option<&'static str> {
        if self.heartbeats_since_status < MAX_HEARTBEATS_WITHOUT_STATUS {
            None
        } else if self.is_trusted {
            Some(NO_TUNNEL_MESSAGE)
        } else {
            Some(WRONG_KEY_MESSAGE)
        }
    }

    fn to_json(&self, system_id: u8, now: MonotonicTime, since_track_version: u64) -> Value {
        let first_new_index = self.track.partition_point(|track_point| track_point.version <= since_track_version);
        let new_track_points: Vec<_> =
            self.track.range(first_new_index..).map(|track_point| track_point.point.lat_lon_rounded()).collect();
        json!({
            "id": system_id,
            "position": self.position_to_json(now),
            "track": new_track_points,
            "radio_age_s": self.last_radio_message_at.map(|time| now - time),
            "ip_age_s": self.last_network_message_at.map(|time| now - time),
            "health": self.health_to_json(now),
        })
    }

    fn position_to_json(&self, now: MonotonicTime) -> Value {
        let Some(Timestamped { value: position, received_at }) = &self.position else { return Value::Null };
        json!({
            "latitude": position.point.latitude_deg,
            "longitude": position.point.longitude_deg,
            "heading_deg": position.heading_deg,
            "age_s": now - *received_at,
        })
    }

    /// The latest status with all faults. Without a usable status: only the link fault, or null if there is none.
    fn health_to_json(&self, now: MonotonicTime) -> Value {
        let link_fault = self.diagnose_link_fault();
        let usable_status = self
            .status
            .as_ref()
            .filter(|status| link_fault.is_none() || now - status.received_at < MAX_STATUS_AGE_DURING_LINK_FAULT_S);
        let Some(Timestamped { value: status, received_at }) = usable_status else {
            let radio_age_s = self.last_radio_message_at.map(|time| now - time);
            return link_fault.map_or(Value::Null, |fault| json!({"age_s": radio_age_s, "faults": [fault]}));
        };

        let mut faults: Vec<_> =
            status.faults.iter().map(|fault| format!("inspection {}", fault.description())).collect();
        faults.extend(status.unknown_fault_codes.iter().map(|code| format!("inspection has the unknown fault {code}")));
        faults.extend(describe_version_mismatch(status.protocol_version));
        if let Some(fault) = link_fault {
            faults.push(fault.to_owned());
        }
        if self.id_conflict_at.is_some_and(|time| now - time < ID_CONFLICT_DISPLAY_DURATION_S) {
            faults.push(ID_CONFLICT_MESSAGE.to_owned());
        }
        json!({
            "age_s": now - *received_at,
            "faults": faults,
            "provider": status.provider,
            "defects": status.defect_count,
            "backlog": status.backlog,
        })
    }
}

/// Returns `None` if `drone_version` is this station's.
fn describe_version_mismatch(drone_version: ProtocolVersion) -> Option<String> {
    let (comparison, remedy) = match drone_version.cmp(&ProtocolVersion::CURRENT) {
        Ordering::Equal => return None,
        Ordering::Less => ("older", "it sends no observations; upgrade the drone"),
        Ordering::Greater => ("newer", "some of its messages may stay queued; upgrade this station"),
    };
    Some(format!(
        "its software is {comparison} than this station's (protocol version {}, expected {}): {remedy}",
        drone_version.0,
        ProtocolVersion::CURRENT.0
    ))
}

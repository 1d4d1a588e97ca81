//! Messages to the ground station, and the types that the store's outbox and a link exchange to deliver them.

use super::{EvidenceImage, Finding, ObservationRecord, Status, TowerResultRecord};

#[derive(Clone, Debug, PartialEq)]
pub enum GroundMessage {
    Finding(Box<Finding>),
    Observation(Box<ObservationRecord>),
    TowerResult(TowerResultRecord),
    /// The image's record and its JPEG bytes.
    EvidenceImage(EvidenceImage, Vec<u8>),
    Status(Status),
}

/// A transport to a ground station. Each has its own queue in the outbox, because the two may lead to different
/// stations. The discriminant is stored in the column `outbox.link`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// MAVLink TUNNEL frames over the telemetry radio.
    Radio = 0,
    /// gRPC.
    Network = 1,
}

/// Send priority: the lowest value is sent first. The discriminant is stored in the column `outbox.rank`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A finding of which no revision has been delivered.
    NewFinding = 0,
    /// A later revision of a finding, an observation or a tower result.
    Update = 1,
    Thumbnail = 2,
    Crop = 3,
    Context = 4,
}

/// The retry state of an outbox entry. The discriminant is stored in the column `outbox.standing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryState {
    /// No attempt to send the current version has failed.
    Pending = 0,
    /// Sent while no ground station was acknowledging.
    Unacknowledged = 1,
    /// Sent after all other entries: a connected station did not accept it, or the other link has delivered it.
    Deferred = 2,
    /// Not sent until a station connects whose protocol version supports it.
    Unsupported = 3,
    /// Too large for the link. It stays in the backlog, and is not sent unless its record changes.
    Oversized = 4,
}

/// Which of the daemon's two stores holds a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoreKind {
    /// The database file in the data directory.
    Disk,
    /// The in-memory fallback, which holds findings that could not be written to disk.
    Memory,
}

/// Identifies one version of an outbox entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OutboxKey {
    pub store: StoreKind,
    /// Unique within `store`.
    pub row_id: i64,
    /// Incremented whenever the record that the entry refers to changes.
    pub version: i64,
}

impl OutboxKey {
    /// Whether both keys refer to the same entry, in any version.
    pub fn is_same_entry(self, other: Self) -> bool {
        self.store == other.store && self.row_id == other.row_id
    }
}

/// An outbox entry with its payload.
#[derive(Clone, Debug)]
pub struct OutboxItem {
    pub key: OutboxKey,
    pub message: GroundMessage,
}

/// The outcome of sending one [`OutboxItem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryResult {
    /// The entry is removed from the outbox, unless its version has changed meanwhile.
    Delivered,
    /// The entry stays in the outbox, in at least this state.
    Requeued(DeliveryState),
}

/// Selects up to `limit` outbox entries of `link` whose state is at most `max_state`.
#[derive(Clone, Copy, Debug)]
pub struct BatchRequest {
    pub link: Link,
    pub max_state: DeliveryState,
    pub limit: usize,
}

//! Decides, by a ground station's protocol version, which outbox entries are sent to it.

use tracing::warn;

use crate::types::{DeliveryResult, DeliveryState, GroundMessage, OutboxItem, OutboxKey, ProtocolVersion};

/// The version of the station on one link. Until a station has answered, it is assumed to be this program's.
#[derive(Default)]
pub struct StationVersion {
    version: ProtocolVersion,
    has_warned: bool,
}

impl StationVersion {
    /// Returns whether the version has changed. The first older station is logged, as `station_name`.
    pub fn update_version(&mut self, version: ProtocolVersion, station_name: &str) -> bool {
        if version < ProtocolVersion::CURRENT && !std::mem::replace(&mut self.has_warned, true) {
            warn!(
                "{station_name} is older than this drone (protocol version {}, expected {}) and must be upgraded; it \
                 receives findings, photos and verdicts, and observations stay queued until the upgrade",
                version.0,
                ProtocolVersion::CURRENT.0
            );
        }
        std::mem::replace(&mut self.version, version) != version
    }

    /// The `BatchRequest::max_state` that selects every entry which the station may accept.
    pub fn get_max_state(&self) -> DeliveryState {
        if self.supports_observations() { DeliveryState::Unsupported } else { DeliveryState::Deferred }
    }

    /// Removes the `items` that the station would reject, and returns the results to report to the outbox for them.
    pub fn withhold_unsupported(&self, items: &mut Vec<OutboxItem>) -> Vec<(OutboxKey, DeliveryResult)> {
        let is_unsupported = |item: &mut OutboxItem| {
            matches!(item.message, GroundMessage::Observation(_)) && !self.supports_observations()
        };
        let result = DeliveryResult::Requeued(DeliveryState::Unsupported);
        items.extract_if(.., is_unsupported).map(|item| (item.key, result)).collect()
    }

    fn supports_observations(&self) -> bool {
        self.version > ProtocolVersion::UNSTATED
    }
}

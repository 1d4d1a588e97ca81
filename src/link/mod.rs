//! What the daemon sends to the pilot and to the ground station. Only `grpc` does I/O: `pilot` and `radio` take
//! messages and timestamps, and return messages.

pub mod codec;
mod grpc;
mod pilot;
mod radio;
mod station_version;
#[cfg(test)]
mod tests;

#[cfg(feature = "vision")]
pub use grpc::client::{GroundConnection, GroundEndpoint};
pub use grpc::credential::{Credential, is_loopback};
pub use pilot::health::{Health, VisionState};
pub use pilot::status_text::StatusText;
pub use pilot::status_text_queue::PilotNotification;
pub use radio::arq_receiver::{ArqReceiver, ReceivedMessage};
pub use radio::downlink::DownlinkScheduler;
pub use station_version::StationVersion;

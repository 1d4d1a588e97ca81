//! Converts a `GroundMessage` to and from its protobuf form, the `Parcel` of `proto/ground.proto`.

mod covariance;
mod decode;
mod decode_observation;
mod encode;
mod encode_observation;
mod enums;
#[cfg(test)]
pub(super) mod observation_tests;
mod reduction;
#[cfg(test)]
mod tests;

pub use decode::decode_message;
pub use encode::encode_message;
pub use reduction::encode_within_limit;

/// The types and gRPC stubs that prost and tonic generate from `proto/`.
pub mod wire {
    include!(concat!(env!("OUT_DIR"), "/pylonwatch.v1.rs"));
}

/// The size limit of one encoded message. It exceeds a crop of the largest supported image.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

//! The gRPC link to a ground station.

#[cfg(feature = "vision")]
pub mod client;
pub mod credential;

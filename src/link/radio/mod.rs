//! Reliable delivery over MAVLink: fragmentation, selective-repeat ARQ and scheduling. No I/O.

pub mod arq_receiver;
pub mod arq_sender;
pub mod downlink;
pub mod fragmentation;
pub mod status_sender;

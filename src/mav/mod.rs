//! The only owner of a MAVLink connection: transports, signing, rate limiting and the outbound allowlist.

mod address;
mod allowlist;
mod connection;
mod frame_reader;
mod frame_writer;
mod identity;
mod rate_limiter;
mod signing;
mod transport;
mod wire_format;

pub use address::Address;
pub use connection::Connection;
pub use frame_reader::ReceivedFrame;
pub use identity::Identity;
pub use rate_limiter::RateLimiter;
pub use signing::Signer;

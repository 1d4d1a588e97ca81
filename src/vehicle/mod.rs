//! Computes the camera pose at a given time from MAVLink telemetry. No I/O.

mod address;
mod autopilot;
mod gimbal;
mod gnss;
mod rangefinder;
mod state;
mod stream_rates;
#[cfg(test)]
mod tests;
mod time_series;
mod time_sync;
mod zoom;

pub use state::VehicleState;

//! Tests of the radio link and the pilot's notifications, on simulated time.

mod delivery;
mod harness;
mod pilot;

//! Monotonic timestamps and the clock that produces them.

use std::ops::{Add, Sub};
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Seconds on a monotonic clock: the process's [`Clock`] when live, the recording's timeline in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct MonotonicTime(pub f64);

impl Sub for MonotonicTime {
    type Output = f64;

    fn sub(self, earlier: Self) -> f64 {
        self.0 - earlier.0
    }
}

impl Add<f64> for MonotonicTime {
    type Output = Self;

    fn add(self, seconds: f64) -> Self {
        Self(self.0 + seconds)
    }
}

/// A monotonic clock that counts from its creation. Only MAVLink signing reads the wall clock, because a Jetson
/// may boot with its wall clock in 1970 and step it later.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(&self) -> MonotonicTime {
        MonotonicTime(self.0.elapsed().as_secs_f64())
    }
}

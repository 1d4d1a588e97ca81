//! The configuration, clock and sensor inputs that the daemon's threads and tasks share.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::camera::LiveHandle;
use crate::config::Config;
use crate::types::Clock;
use crate::vehicle::VehicleState;

#[derive(Clone)]
pub struct DaemonContext {
    pub config: Arc<Config>,
    /// Counts from the start of the daemon.
    pub clock: Clock,
    /// The camera's frame counters and stop flag.
    pub camera: Arc<LiveHandle>,
    vehicle: Arc<Mutex<VehicleState>>,
}

impl DaemonContext {
    pub fn new(config: Config) -> Self {
        let vehicle = Arc::new(Mutex::new(VehicleState::new(&config)));
        Self { config: Arc::new(config), clock: Clock::start(), camera: Arc::default(), vehicle }
    }

    /// The autopilot's telemetry, which only the MAVLink task updates. The event loop takes this lock, so it must be
    /// held only for a lookup.
    pub fn lock_vehicle(&self) -> MutexGuard<'_, VehicleState> {
        self.vehicle.lock().expect("a panic ends the process")
    }
}

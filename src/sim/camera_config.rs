//! The configuration that an operator would derive from the simulated camera's data sheet.

use super::world::camera::RADIAL_DISTORTION;
use super::world::flight::NOMINAL_FOV_DEG;
use crate::config::{OptionalInput, Simulate};

/// Returns the `[camera]` table as TOML. It holds the nominal values, without the errors of any one flight.
pub fn format_camera_config(scenario: &Simulate) -> String {
    let mut config_text = String::from("[camera]\ndelay_s = 0.0\n");
    if !scenario.without.contains(&OptionalInput::Lens) {
        config_text += &format!("horizontal_fov_deg = {NOMINAL_FOV_DEG:?}\ndistortion = {RADIAL_DISTORTION:?}\n");
    }
    if scenario.rangefinder {
        config_text += "rangefinder_id = 0\n";
    }
    config_text
}

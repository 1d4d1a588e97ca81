//! Checks the ranges of configuration values, and the constraints between them.

use anyhow::{Result, ensure};

use super::{Camera, Config, Simulate};

const MAX_INSPECTION_NAME_BYTES: usize = 64;

impl Config {
    /// Returns an error that names the first invalid key. Call it after the flags have been applied.
    pub fn validate(&self) -> Result<()> {
        let Self { camera, line, model, mavlink, replay, simulate, .. } = self;
        check_range("model.confidence (--conf)", model.confidence, 0.0001, 1.0)?;
        check_range("model.input_size", model.input_size.into_iter().flatten(), 32.0, 4096.0)?;
        validate_camera(camera)?;
        check_range("line.string_length_m", [line.string_length_m], 0.1, 20.0)?;
        check_range("line.strings_per_tower", line.strings_per_tower, 1.0, 200.0)?;
        self.inspection.name.as_deref().map_or(Ok(()), validate_inspection_name)?;
        check_range("mavlink.system_id", mavlink.system_id, 1.0, 254.0)?;
        check_range("mavlink.bytes_per_second", [mavlink.bytes_per_second], 150.0, 1e7)?;
        validate_simulate(simulate)?;
        check_range("replay.video_start_s (--video-start)", replay.video_start_s, -1e6, 1e6)
    }
}

fn validate_camera(camera: &Camera) -> Result<()> {
    check_range("camera.size", camera.size.into_iter().flatten(), 16.0, 16384.0)?;
    check_range("camera.frame_rate", camera.frame_rate, 1.0, 1000.0)?;
    check_range("camera.delay_s", camera.delay_s, 0.0, 5.0)?;
    check_range("camera.stall_timeout_s", [camera.stall_timeout_s], 0.2, 600.0)?;
    check_range("camera.horizontal_fov_deg", camera.horizontal_fov_deg, 0.1, 170.0)?;
    check_range("camera.mount_roll_pitch_yaw_deg", camera.mount_roll_pitch_yaw_deg, -360.0, 360.0)?;
    check_range("camera.max_range_m", [camera.max_range_m], 1.0, 1000.0)?;
    check_range("camera.distortion", camera.distortion, -1.0, 1.0)?;
    let has_inline_intrinsics = camera.horizontal_fov_deg.is_some() || camera.distortion != [0.0; 2];
    ensure!(
        camera.calibration.is_none() || !has_inline_intrinsics,
        "camera.calibration already defines the intrinsics; remove camera.horizontal_fov_deg and camera.distortion"
    );
    Ok(())
}

fn validate_inspection_name(name: &str) -> Result<()> {
    ensure!(
        (1..=MAX_INSPECTION_NAME_BYTES).contains(&name.len()),
        "inspection.name (--inspection) has {} bytes; use a name of 1 to {MAX_INSPECTION_NAME_BYTES} bytes",
        name.len()
    );
    ensure!(
        !name.contains(char::is_control),
        "inspection.name (--inspection) is {name:?}; use a name without control characters"
    );
    Ok(())
}

fn validate_simulate(simulate: &Simulate) -> Result<()> {
    check_range("simulate.line_length (--line-length)", simulate.line_length, 1.0, 1000.0)?;
    check_range("simulate.size", simulate.size, 160.0, 8192.0)?;
    ensure!(
        simulate.size.iter().all(|dimension| dimension.is_multiple_of(2)),
        "simulate.size is {:?}; video encoding needs an even width and height",
        simulate.size
    );
    check_range("simulate.frame_rate", simulate.frame_rate, 1.0, 60.0)
}

/// Checks that each of `values`, which is an array or an `Option`, is in `min..=max`.
/// The comparison is in `f32`, so that an `f32` value that equals a bound is accepted.
fn check_range<T: Into<f64>>(key: &str, values: impl IntoIterator<Item = T>, min: f32, max: f32) -> Result<()> {
    for value in values {
        let value = value.into() as f32;
        ensure!((min..=max).contains(&value), "{key} is {value}; use a value from {min} to {max}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_inspection_name(toml_value: &str) -> Result<Option<String>> {
        let config: Config = toml::from_str(&format!("inspection.name = {toml_value}"))?;
        config.validate()?;
        Ok(config.inspection.name)
    }

    #[test]
    fn inspection_name_is_trimmed_and_validated() {
        assert_eq!(parse_inspection_name("' Süd 2027 '").unwrap().as_deref(), Some("Süd 2027"));
        assert!(parse_inspection_name(&format!("'{}'", "ü".repeat(32))).is_ok());
        for toml_value in ["' '", r#""a\nb""#, &format!("'{}x'", "ü".repeat(32))] {
            assert!(parse_inspection_name(toml_value).unwrap_err().to_string().contains("inspection.name"));
        }
    }
}

//! The systematic errors of a camera pose, which averaging over frames does not remove.

/// The standard deviation of the camera's true pitch and roll from the reported ones: mounting and levelling errors.
pub const TILT_SIGMA_RAD: f64 = 1.0f64.to_radians();
/// The relative standard deviation of a focal length taken from a data sheet.
pub const FOCAL_RELATIVE_SIGMA: f64 = 0.02;
/// The standard deviation of the camera's offset from the point of the airframe that the autopilot reports.
pub const LEVER_ARM_SIGMA_M: f64 = 0.1;
/// The time constant of the GNSS error, modelled as a first-order Gauss-Markov process.
const GNSS_CORRELATION_TIME_S: f64 = 120.0;

/// The standard deviation of the change in the GNSS error over `duration_s`, as a fraction of that of the error.
pub fn compute_gnss_drift_fraction(duration_s: f64) -> f64 {
    (2.0 * (1.0 - (-duration_s / GNSS_CORRELATION_TIME_S).exp())).sqrt()
}

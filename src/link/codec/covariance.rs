//! Transmits a covariance as its Cholesky factor in millimetres, which stays positive definite when it is rounded.

use anyhow::{Result, bail, ensure};
use nalgebra::Matrix3;

const MM_PER_M: f64 = 1000.0;
const MAX_ENTRY_MM: i32 = 1_000_000_000;
/// The (row, column) of each transmitted entry.
const LOWER_TRIANGLE: [(usize, usize); 6] = [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)];
/// Each is added to the diagonal in turn, until the result can be factorised.
const REGULARIZATIONS_M2: [f64; 7] = [0.0, 1e-6, 1e-4, 1e-2, 1.0, 1e2, 1e4];

/// A singular `covariance` is widened. One that is not finite or out of range becomes the widest possible.
pub fn encode_covariance(covariance: &Matrix3<f64>) -> Vec<i32> {
    let encode_regularized = |regularization_m2: f64| {
        let factor = (covariance + Matrix3::identity() * regularization_m2).cholesky()?.l();
        let entries_mm = LOWER_TRIANGLE.map(|(row, column)| {
            let entry_mm = (factor[(row, column)] * MM_PER_M).round() as i32;
            if row == column { entry_mm.max(1) } else { entry_mm }
        });
        let is_valid = factor.iter().all(|entry| entry.is_finite()) && decode_covariance(&entries_mm).is_ok();
        is_valid.then_some(entries_mm)
    };
    let widest_entries_mm = LOWER_TRIANGLE.map(|(row, column)| if row == column { MAX_ENTRY_MM } else { 0 });
    REGULARIZATIONS_M2.into_iter().find_map(encode_regularized).unwrap_or(widest_entries_mm).to_vec()
}

pub fn decode_covariance(entries_mm: &[i32]) -> Result<Matrix3<f64>> {
    ensure!(entries_mm.len() == LOWER_TRIANGLE.len(), "cholesky_factor_mm has {} items, expected 6", entries_mm.len());
    let mut factor = Matrix3::zeros();
    for ((row, column), &entry_mm) in LOWER_TRIANGLE.into_iter().zip(entries_mm) {
        let min_entry_mm = if row == column { 1 } else { -MAX_ENTRY_MM };
        if !(min_entry_mm..=MAX_ENTRY_MM).contains(&entry_mm) {
            bail!("invalid value {entry_mm} in cholesky_factor_mm: expected {min_entry_mm} to {MAX_ENTRY_MM}");
        }
        factor[(row, column)] = f64::from(entry_mm) / MM_PER_M;
    }
    let covariance = factor * factor.transpose();
    ensure!(covariance.cholesky().is_some(), "cholesky_factor_mm {entries_mm:?} gives a singular covariance");
    Ok(covariance)
}

#[cfg(test)]
mod tests {
    use nalgebra::{Rotation3, Vector3};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn sigma_along_each_principal_axis_is_kept_within_3_mm(
            sigma_exponents in prop::array::uniform3(-5.0..3.0_f64),
            rotation_vector in prop::array::uniform3(-3.0..3.0_f64),
        ) {
            let sigmas_m = Vector3::from(sigma_exponents).map(|exponent| 10_f64.powf(exponent));
            let axes = Rotation3::new(Vector3::from(rotation_vector)).into_inner();
            let covariance = axes * Matrix3::from_diagonal(&sigmas_m.component_mul(&sigmas_m)) * axes.transpose();
            let decoded = decode_covariance(&encode_covariance(&covariance)).unwrap();
            let decoded_sigmas_m = (axes.transpose() * decoded * axes).diagonal().map(|variance| variance.abs().sqrt());
            prop_assert!((decoded_sigmas_m - sigmas_m).amax() < 0.003, "{} {}", decoded_sigmas_m, sigmas_m);
        }
    }

    #[test]
    fn degenerate_covariance_is_widened() {
        let round_trip = |covariance| decode_covariance(&encode_covariance(&covariance)).unwrap();
        assert_eq!(round_trip(Matrix3::zeros()), Matrix3::identity() * 1e-6);
        for variance_m2 in [f64::NAN, f64::INFINITY, 1e20] {
            assert_eq!(round_trip(Matrix3::from_diagonal_element(variance_m2)), Matrix3::identity() * 1e12);
        }
    }
}

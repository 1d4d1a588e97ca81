//! One iteration of robust Gauss-Newton (iteratively reweighted least squares) over 2D reprojection residuals.
//!
//! The caller owns the loop and its stopping rule: it builds [`NormalEquations`] at the current parameters, solves them
//! and subtracts the step.

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, OMatrix, OVector, SMatrix, SVector, Vector2};

/// The forward-difference step of the numerical Jacobian, in each parameter's own unit.
const FINITE_DIFFERENCE_STEP: f64 = 1e-4;

/// An M-estimator, which reduces the weight of residuals beyond `scale` standard deviations.
#[derive(Clone, Copy)]
pub enum RobustLoss {
    Cauchy {
        scale: f64,
    },
    /// Suppresses outliers more strongly than `Cauchy`, but needs a better initial estimate.
    GemanMcClure {
        scale: f64,
    },
}

impl RobustLoss {
    fn compute_weight(self, squared_residual: f64) -> f64 {
        match self {
            Self::Cauchy { scale } => 1.0 / (1.0 + squared_residual / scale.powi(2)),
            Self::GemanMcClure { scale } => (1.0 + squared_residual / scale.powi(2)).powi(-2),
        }
    }
}

/// A least-squares problem with `D` parameters, linearised at `parameters`.
pub struct NormalEquations<'a, D: Dim>
where
    DefaultAllocator: Allocator<D, D> + Allocator<D>,
{
    parameters: &'a OVector<f64, D>,
    /// The inverse of the covariance.
    information: OMatrix<f64, D, D>,
    gradient: OVector<f64, D>,
    squared_residuals: Vec<f64>,
}

pub struct Solution<D: Dim>
where
    DefaultAllocator: Allocator<D, D> + Allocator<D>,
{
    /// To be subtracted from the parameters.
    pub step: OVector<f64, D>,
    pub covariance: OMatrix<f64, D, D>,
    /// Before the step, in squared standard deviations.
    pub median_squared_residual: f64,
}

impl<'a, D: Dim> NormalEquations<'a, D>
where
    DefaultAllocator: Allocator<D, D> + Allocator<D>,
{
    /// Starts from a zero-mean Gaussian prior, and reserves memory for `residual_count` residuals.
    pub fn new(parameters: &'a OVector<f64, D>, prior_information: OMatrix<f64, D, D>, residual_count: usize) -> Self {
        let gradient = &prior_information * parameters;
        Self {
            parameters,
            information: prior_information,
            gradient,
            squared_residuals: Vec::with_capacity(residual_count),
        }
    }

    /// Adds a residual that depends only on the `N` parameters at `indices`.
    ///
    /// `compute_residual` receives those parameters in that order, and returns the residual in standard deviations. If
    /// it returns `None`, so does this function, and nothing is added.
    pub fn add_residual<const N: usize>(
        &mut self,
        indices: [usize; N],
        loss: RobustLoss,
        compute_residual: impl Fn(&SVector<f64, N>) -> Option<Vector2<f64>>,
    ) -> Option<()> {
        let values = indices.map(|index| self.parameters[index]);
        let term = ResidualTerm::linearise(values, loss, compute_residual)?;
        for (term_row, &row) in indices.iter().enumerate() {
            self.gradient[row] += term.gradient[term_row];
            for (term_column, &column) in indices.iter().enumerate() {
                self.information[(row, column)] += term.information[(term_row, term_column)];
            }
        }
        self.squared_residuals.push(term.squared_residual);
        Some(())
    }

    /// Returns `None` if there is no residual, or if the information matrix is not positive definite.
    pub fn solve(mut self) -> Option<Solution<D>> {
        self.squared_residuals.sort_unstable_by(f64::total_cmp);
        let median_squared_residual = *self.squared_residuals.get(self.squared_residuals.len() / 2)?;
        let covariance = self.information.cholesky()?.inverse();
        let step = &covariance * self.gradient;
        Some(Solution { step, covariance, median_squared_residual })
    }
}

/// The contribution of one residual to the normal equations, over the `N` parameters that it depends on.
struct ResidualTerm<const N: usize> {
    information: SMatrix<f64, N, N>,
    gradient: SVector<f64, N>,
    squared_residual: f64,
}

impl<const N: usize> ResidualTerm<N> {
    fn linearise(
        values: [f64; N],
        loss: RobustLoss,
        compute_residual: impl Fn(&SVector<f64, N>) -> Option<Vector2<f64>>,
    ) -> Option<Self> {
        let parameters = SVector::<f64, N>::from(values);
        let residual = compute_residual(&parameters)?;
        let mut jacobian = SMatrix::<f64, 2, N>::zeros();
        for (index, mut column) in jacobian.column_iter_mut().enumerate() {
            let mut perturbed = parameters;
            perturbed[index] += FINITE_DIFFERENCE_STEP;
            column.copy_from(&((compute_residual(&perturbed)? - residual) / FINITE_DIFFERENCE_STEP));
        }
        let squared_residual = residual.norm_squared();
        let weight = loss.compute_weight(squared_residual);
        Some(Self {
            information: jacobian.transpose() * jacobian * weight,
            gradient: jacobian.transpose() * residual * weight,
            squared_residual,
        })
    }
}

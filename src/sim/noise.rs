//! Seeded sampling from the probability distributions that the simulator uses.

use std::f64::consts::TAU;

pub struct NoiseGenerator(fastrand::Rng);

impl NoiseGenerator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Returns an independent stream, so that a change in one component's draws does not affect another's.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    pub fn sample_uniform(&mut self, min: f64, max: f64) -> f64 {
        min + (max - min) * self.0.f64()
    }

    pub fn sample_bernoulli(&mut self, probability: f64) -> bool {
        self.0.f64() < probability
    }

    pub fn sample_index(&mut self, length: usize) -> usize {
        self.0.usize(..length)
    }

    pub fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.sample_index(choices.len())]
    }

    /// Samples a zero-mean normal distribution with the Box-Muller transform.
    pub fn sample_normal(&mut self, sigma: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.0.f64()).ln()).sqrt();
        let angle_rad = TAU * self.0.f64();
        sigma * radius * angle_rad.cos()
    }

    /// Advances `value` by `step_s` as a first-order Gauss-Markov process with stationary standard deviation `sigma`.
    pub fn step_gauss_markov(&mut self, value: f64, sigma: f64, correlation_time_s: f64, step_s: f64) -> f64 {
        let correlation = (-step_s / correlation_time_s).exp();
        value * correlation + self.sample_normal(sigma * (1.0 - correlation * correlation).sqrt())
    }
}

//! Finds power-line insulator defects from a drone. `docs/development/architecture.md` describes the modules.

pub mod cli;
pub mod config;
pub mod formats;
pub mod ground;
pub mod inspect;
pub mod link;
pub mod mav;
pub mod report;
pub mod sim;
pub mod store;
pub mod system;
pub mod types;
pub mod vehicle;

#[cfg(feature = "vision")]
pub mod camera;
#[cfg(feature = "vision")]
pub mod daemon;
#[cfg(feature = "vision")]
pub mod detect;
#[cfg(feature = "vision")]
pub mod eval;
#[cfg(feature = "vision")]
pub mod imaging;
#[cfg(feature = "vision")]
pub mod pipeline;
#[cfg(feature = "vision")]
pub mod runtime;
#[cfg(feature = "vision")]
pub mod video;

/// The proptest configuration with a fixed seed, so that every run generates the same cases.
#[cfg(test)]
fn proptest_config() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

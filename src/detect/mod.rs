//! Object detection: loads a model and detects insulator strings and defects in an image.

mod builder;
mod cpu_comparison;
mod decode;
mod detector;
mod letterbox;
mod loader;
mod metadata;
mod model_files;
mod network;
mod network_loader;
mod nms;
#[cfg(test)]
mod preprocessing_tests;
mod reference_image;
mod rescore;
mod roi_refinement;
mod self_similarity;
mod self_test;

pub use detector::{Detector, ThresholdLevel};
pub use loader::Model;
pub use model_files::{InputKind, ModelFiles};
pub use network_loader::ExecutionMode;
pub use self_test::run_self_test;

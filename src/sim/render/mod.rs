//! Software renderer for the ground-truth camera's view: a background, then steelwork and insulators.

mod background;
mod capsule;
mod cone;
mod disc;
mod disc_tracer;
mod framebuffer;
mod lattice;
mod lighting;
mod scene;
mod value_noise;

pub use background::BackgroundRenderer;
pub use framebuffer::Framebuffer;
pub use scene::Scene;

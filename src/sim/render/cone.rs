//! Models a disc as a surface of revolution made of truncated cones, and intersects rays with them.
//!
//! The z axis is the string's axis.

use nalgebra::{Vector2, Vector3};

use crate::sim::world::disc_model::{DiscModel, Material};

/// A polyline of `[radius, axial offset]` points, in shell radii and disc pitches respectively.
type Profile = [[f64; 2]];

const CAP_PROFILE: &Profile =
    &[[0.0, 0.0], [0.19, 0.02], [0.25, 0.12], [0.26, 0.28], [0.35, 0.4], [0.38, 0.58], [0.08, 0.62], [0.08, 1.02]];
const SHELL_PROFILE: &Profile = &[
    [0.37, 0.54],
    [0.66, 0.6],
    [0.9, 0.71],
    [1.0, 0.83],
    [0.97, 0.9],
    [0.83, 0.77],
    [0.75, 0.98],
    [0.63, 0.74],
    [0.5, 0.96],
    [0.36, 0.66],
];
const COMPOSITE_CORE_PROFILE: &Profile = &[[0.2, 0.0], [0.2, 1.01]];
const COMPOSITE_SHEDS_PROFILE: &Profile =
    &[[0.2, 0.14], [0.72, 0.3], [0.2, 0.33], [0.21, 0.56], [1.0, 0.8], [0.98, 0.84], [0.2, 0.82]];
/// The axial offset at which the shell joins the cap, in disc pitches. Axial scaling leaves it fixed.
const SHELL_ROOT_OFFSET: f64 = 0.54;

/// The revolution of one profile segment. In `start` and `delta`, x is the radius and y the axial offset, in metres.
pub struct Cone {
    pub start: Vector2<f64>,
    pub delta: Vector2<f64>,
    /// True for a shell or shed; false for a cap, pin or core rod.
    pub is_shell: bool,
}

/// `has_shell` is false for a missing disc, of which only the cap and pin, or the core rod, remain.
pub fn build_cones(disc_model: &DiscModel, has_shell: bool) -> Vec<Cone> {
    let is_composite = disc_model.material == Material::Composite;
    let core_profile = if is_composite { COMPOSITE_CORE_PROFILE } else { CAP_PROFILE };
    let shell_profile = if is_composite { COMPOSITE_SHEDS_PROFILE } else { SHELL_PROFILE };

    let mut cones = Vec::new();
    let mut add_profile = |profile: &Profile, is_shell: bool| {
        let axial_scale = if is_shell && !is_composite { 0.6 + 0.8 * disc_model.shell_depth } else { 1.0 };
        let to_metres = |[radius, axial_offset]: [f64; 2]| {
            let scaled_offset = SHELL_ROOT_OFFSET + (axial_offset - SHELL_ROOT_OFFSET) * axial_scale;
            Vector2::new(radius * disc_model.diameter_m / 2.0, scaled_offset * disc_model.pitch_m)
        };
        for segment in profile.windows(2) {
            let start = to_metres(segment[0]);
            cones.push(Cone { start, delta: to_metres(segment[1]) - start, is_shell });
        }
    };
    add_profile(core_profile, false);
    if has_shell {
        add_profile(shell_profile, true);
    }
    cones
}

impl Cone {
    pub fn max_radius_m(&self) -> f64 {
        self.start.x + self.delta.x.max(0.0)
    }

    /// Returns the signed distance from `origin` along `direction` of each intersection, of which there are 0 to 2.
    pub fn intersect_ray(&self, origin: Vector3<f64>, direction: Vector3<f64>) -> impl Iterator<Item = f64> {
        let slope = self.delta.x / self.delta.y;
        let radius_at_origin = self.start.x + slope * (origin.z - self.start.y);
        let radius_per_distance = slope * direction.z;
        // The distance t solves quadratic * t^2 + 2 * half_linear * t + constant = 0.
        let quadratic = direction.xy().norm_squared() - radius_per_distance * radius_per_distance;
        let half_linear = origin.xy().dot(&direction.xy()) - radius_at_origin * radius_per_distance;
        let constant = origin.xy().norm_squared() - radius_at_origin * radius_at_origin;
        // This is NaN if the ray misses, which the range test below rejects.
        let sqrt_discriminant = (half_linear * half_linear - quadratic * constant).sqrt();
        let distances = [sqrt_discriminant, -sqrt_discriminant].map(|root| (root - half_linear) / quadratic);
        distances.into_iter().filter(move |distance| {
            let axial_fraction = (origin.z + direction.z * distance - self.start.y) / self.delta.y;
            (0.0..=1.0).contains(&axial_fraction)
        })
    }
}

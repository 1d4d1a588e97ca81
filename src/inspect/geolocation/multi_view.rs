//! Associates the defect boxes of different still images by where their rays intersect.
//!
//! Any two rays pass near each other somewhere, so each ray of a triangulated group needs two more from other
//! directions, and groups are accepted greedily, largest first. The residuals of those groups then give each image's
//! position error, which lets the remaining rays be matched.

use nalgebra::{Matrix3, Vector3};

use super::local_estimate::LocalEstimate;
use super::ray::Ray;
use super::triangulate::{triangulate_linear, triangulate_rays};

/// Rays that differ by less are parallel within their errors, and do not confirm each other.
const MIN_CROSSING_ANGLE_RAD: f64 = 20f64.to_radians();
/// No aircraft flies nearer to a live line, and rays from neighbouring positions always intersect there.
const MIN_RANGE_M: f64 = 3.0;
/// A ray matches a point that it passes within this many standard deviations.
const GATE_SIGMAS: f64 = 2.5;
/// `GATE_SIGMAS` excludes one true ray in 23, which would duplicate most defects that are in 20 images. This gate, for
/// a ray that matches only one group, excludes one in 200.
const EXTENSION_GATE_SIGMAS: f64 = 3.25;
/// The fraction of an image's GNSS standard deviation that enters the gate.
const GNSS_ERROR_FRACTION: f64 = 0.7;
/// Each ray is paired with this many of those after it, which bounds the running time.
const MAX_PAIRS_PER_RAY: usize = 24;
/// How many times a candidate's point and rays are re-estimated.
const REFINEMENT_COUNT: usize = 3;
/// The prior on an image's position error, as a fraction of one residual's weight.
const OFFSET_PRIOR_WEIGHT: f64 = 0.25;
/// Two corrected, nearly parallel rays are of one defect if they pass this close. Strings are further apart.
const MAX_PARALLEL_DISTANCE_M: f64 = 1.0;
/// A defect on a tower is within this depth of the tower's triangulated defects.
const MAX_DEPTH_DIFFERENCE_M: f64 = 10.0;

/// How well two boxes agree, apart from their rays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    DifferentClass,
    /// They are at different offsets along their strings. A partly hidden string's box can cause that.
    SameClass,
    SameClassAndOffset,
}

/// The rays of one defect.
pub struct RayGroup {
    pub ray_indices: Vec<usize>,
    /// `None` if the rays are too nearly parallel to triangulate.
    pub estimate: Option<LocalEstimate>,
}

/// Groups `rays` by defect. A ray that matches no other is in no group.
///
/// The rays of one image must be adjacent and have the same time. `compare` takes two indices into `rays`.
pub fn associate_rays(rays: &[Ray], max_range_m: f64, compare: impl Fn(usize, usize) -> Similarity) -> Vec<RayGroup> {
    let mut association = Association {
        rays,
        max_range_m: 2.0 * max_range_m,
        compare: &compare,
        ungrouped_indices: (0..rays.len()).collect(),
        groups: Vec::new(),
    };
    association.triangulate_groups(Similarity::SameClassAndOffset);
    association.triangulate_groups(Similarity::SameClass);
    association.extend_groups();
    association.group_parallel_rays();
    association.groups
}

/// The state of one call to [`associate_rays`].
struct Association<'a> {
    rays: &'a [Ray],
    max_range_m: f64,
    compare: &'a dyn Fn(usize, usize) -> Similarity,
    /// The rays that are in no group, in ascending order.
    ungrouped_indices: Vec<usize>,
    groups: Vec<RayGroup>,
}

/// A hypothesis that some rays are of one defect.
struct Candidate {
    ray_indices: Vec<usize>,
    /// Increases with the number of rays, and decreases with their residuals.
    score: f64,
}

/// An ungrouped ray after the correction of its image's position error.
struct CorrectedRay {
    index: usize,
    ray: Ray,
    /// The mean range of the image's triangulated defects.
    mean_range_m: f64,
}

/// Two nearly parallel rays that pass within [`MAX_PARALLEL_DISTANCE_M`] of each other.
struct ParallelPair {
    first_index: usize,
    second_index: usize,
    distance_m: f64,
}

impl Association<'_> {
    /// Creates groups from the ungrouped rays, in descending order of score.
    fn triangulate_groups(&mut self, min_similarity: Similarity) {
        for mut candidate in self.generate_candidates(min_similarity) {
            // A better candidate may have taken some of the rays.
            candidate.ray_indices.retain(|index| self.ungrouped_indices.contains(index));
            let Some(Candidate { ray_indices, .. }) = self.grow_candidate(candidate.ray_indices, min_similarity) else {
                continue;
            };
            // The compass error depends on the heading, so between still images it acts as noise.
            let mut rays = self.get_rays(&ray_indices);
            for ray in &mut rays {
                ray.noise_sigma_rad = ray.noise_sigma_rad.hypot(ray.heading_sigma_rad);
            }
            if let Some(estimate) = triangulate_rays(&rays) {
                self.ungrouped_indices.retain(|index| !ray_indices.contains(index));
                self.groups.push(RayGroup { ray_indices, estimate: Some(estimate) });
            }
        }
    }

    /// Grows a candidate from each pair of ungrouped rays. The result is sorted by descending score.
    fn generate_candidates(&self, min_similarity: Similarity) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (offset, &first) in self.ungrouped_indices.iter().enumerate() {
            for &second in self.ungrouped_indices[offset + 1..].iter().take(MAX_PAIRS_PER_RAY) {
                if let Some(candidate) = self.grow_candidate(vec![first, second], min_similarity) {
                    candidates.push(candidate);
                }
            }
        }
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        candidates.dedup_by(|a, b| a.ray_indices == b.ray_indices);
        candidates
    }

    /// Alternates between intersecting the rays and selecting each image's best ray through that point.
    fn grow_candidate(&self, seed_indices: Vec<usize>, min_similarity: Similarity) -> Option<Candidate> {
        let first = *seed_indices.first()?;
        let mut similar_indices = self.ungrouped_indices.clone();
        similar_indices.retain(|&other| (self.compare)(first, other) >= min_similarity);
        let mut candidate = Candidate { ray_indices: seed_indices, score: 0.0 };
        for _ in 0..REFINEMENT_COUNT {
            let point = triangulate_linear(&self.get_rays(&candidate.ray_indices))?;
            candidate = self.select_rays_through(point, &similar_indices);
            if !has_crossing_rays(&self.get_rays(&candidate.ray_indices)) {
                return None;
            }
        }
        Some(candidate)
    }

    /// Selects from `indices` each image's ray with the smallest residual at `point`, if that is within the gate.
    fn select_rays_through(&self, point: Vector3<f64>, indices: &[usize]) -> Candidate {
        let mut candidate = Candidate { ray_indices: Vec::new(), score: 0.0 };
        for image_indices in indices.chunk_by(|&a, &b| self.is_same_image(a, b)) {
            let best_match = image_indices
                .iter()
                .filter_map(|&index| Some((index, self.compute_gated_residual(&self.rays[index], point, GATE_SIGMAS)?)))
                .min_by(|(_, a), (_, b)| a.total_cmp(b));
            if let Some((index, residual_sigmas)) = best_match {
                candidate.ray_indices.push(index);
                candidate.score += 1.0 - (residual_sigmas / GATE_SIGMAS).powi(2);
            }
        }
        candidate
    }

    /// The distance from `ray` to `point` in standard deviations, if that is below `gate_sigmas`.
    fn compute_gated_residual(&self, ray: &Ray, point: Vector3<f64>, gate_sigmas: f64) -> Option<f64> {
        let range_m = ray.compute_range_m(point);
        let sigma_m = (range_m * ray.heading_sigma_rad).hypot(GNSS_ERROR_FRACTION * ray.origin_sigma_m.x);
        let residual_sigmas = ray.compute_perpendicular_distance_m(point) / sigma_m;
        let is_in_range = (MIN_RANGE_M..self.max_range_m).contains(&range_m);
        (is_in_range && residual_sigmas < gate_sigmas).then_some(residual_sigmas)
    }

    /// Adds each ungrouped ray to a group if, after correction, it passes that group's point and no other.
    fn extend_groups(&mut self) {
        for index in self.ungrouped_indices.clone() {
            let Some(CorrectedRay { ray, .. }) = self.correct_ray(index) else { continue };
            let mut matching_group_indices = (0..self.groups.len()).filter(|&group_index| {
                let group = &self.groups[group_index];
                self.may_join(index, group)
                    && group.estimate.is_some_and(|estimate| {
                        self.compute_gated_residual(&ray, estimate.point, EXTENSION_GATE_SIGMAS).is_some()
                    })
            });
            let Some(group_index) = matching_group_indices.next() else { continue };
            let is_unambiguous = matching_group_indices.next().is_none();
            if is_unambiguous {
                self.groups[group_index].ray_indices.push(index);
                self.ungrouped_indices.retain(|&ungrouped_index| ungrouped_index != index);
            }
        }
    }

    /// Groups the rays of defects that were observed from about one position only, by agglomerative clustering.
    fn group_parallel_rays(&mut self) {
        let corrected_rays: Vec<_> =
            self.ungrouped_indices.iter().filter_map(|&index| self.correct_ray(index)).collect();
        let mut groups: Vec<_> =
            corrected_rays.iter().map(|ray| RayGroup { ray_indices: vec![ray.index], estimate: None }).collect();
        for pair in find_parallel_pairs(&corrected_rays) {
            let find_group = |index| groups.iter().position(|group| group.ray_indices.contains(&index));
            let (Some(target), Some(source)) = (find_group(pair.first_index), find_group(pair.second_index)) else {
                continue;
            };
            if groups[source].ray_indices.iter().all(|&index| self.may_join(index, &groups[target])) {
                let moved_indices = std::mem::take(&mut groups[source].ray_indices);
                groups[target].ray_indices.extend(moved_indices);
            }
        }
        self.groups.extend(groups.into_iter().filter(|group| group.ray_indices.len() > 1));
    }

    /// Requires a member with the same class and offset, and none from the same image: two boxes in one image are two
    /// defects.
    fn may_join(&self, index: usize, group: &RayGroup) -> bool {
        let members = &group.ray_indices;
        members.iter().all(|&member| !self.is_same_image(index, member))
            && members.iter().any(|&member| (self.compare)(index, member) == Similarity::SameClassAndOffset)
    }

    /// Shifts a ray by the least-squares offset that takes its image's grouped rays through their points. Returns
    /// `None` if the image has no grouped ray.
    fn correct_ray(&self, index: usize) -> Option<CorrectedRay> {
        let mut normal_matrix = Matrix3::identity() * OFFSET_PRIOR_WEIGHT;
        let mut residual_sum = Vector3::zeros();
        let mut ranges_m = Vec::new();
        for group in &self.groups {
            let same_image_member = group.ray_indices.iter().find(|&&member| self.is_same_image(index, member));
            let (Some(&member), Some(estimate)) = (same_image_member, group.estimate) else { continue };
            let ray = &self.rays[member];
            let projection = ray.compute_perpendicular_projection();
            normal_matrix += projection;
            residual_sum += projection * (estimate.point - ray.origin);
            ranges_m.push((estimate.point - ray.origin).norm());
        }
        if ranges_m.is_empty() {
            return None;
        }
        let position_offset = normal_matrix.cholesky()?.solve(&residual_sum);
        let mean_range_m = ranges_m.iter().sum::<f64>() / ranges_m.len() as f64;
        Some(CorrectedRay { index, ray: self.rays[index].translate(position_offset), mean_range_m })
    }

    fn is_same_image(&self, first: usize, second: usize) -> bool {
        self.rays[first].time == self.rays[second].time
    }

    fn get_rays(&self, indices: &[usize]) -> Vec<Ray> {
        indices.iter().map(|&index| self.rays[index]).collect()
    }
}

/// Whether each ray has two others from other directions.
fn has_crossing_rays(rays: &[Ray]) -> bool {
    let count_crossing = |ray: &Ray| {
        rays.iter().filter(|other| other.direction().angle(&ray.direction()) > MIN_CROSSING_ANGLE_RAD).count()
    };
    !rays.is_empty() && rays.iter().all(|ray| count_crossing(ray) >= 2)
}

/// The result is sorted by ascending distance.
fn find_parallel_pairs(corrected_rays: &[CorrectedRay]) -> Vec<ParallelPair> {
    let mut pairs = Vec::new();
    for (offset, first) in corrected_rays.iter().enumerate() {
        for second in corrected_rays[offset + 1..].iter().take(MAX_PAIRS_PER_RAY) {
            let distance_m = measure_distance_near(&first.ray, &second.ray, first.mean_range_m);
            let is_parallel = first.ray.direction().angle(&second.ray.direction()) < MIN_CROSSING_ANGLE_RAD;
            if is_parallel && distance_m < MAX_PARALLEL_DISTANCE_M {
                pairs.push(ParallelPair { first_index: first.index, second_index: second.index, distance_m });
            }
        }
    }
    pairs.sort_by(|a, b| a.distance_m.total_cmp(&b.distance_m));
    pairs
}

/// The minimum distance from `second` of the points on `first` within [`MAX_DEPTH_DIFFERENCE_M`] of `range_m`.
fn measure_distance_near(first: &Ray, second: &Ray, range_m: f64) -> f64 {
    let projection = second.compute_perpendicular_projection();
    // At range r along `first`, the perpendicular offset from `second` is `offset + slope * r`.
    let offset = projection * (first.origin - second.origin);
    let slope = projection * first.direction();
    let closest_range_m = -offset.dot(&slope) / slope.norm_squared().max(f64::MIN_POSITIVE);
    let min_range_m = (range_m - MAX_DEPTH_DIFFERENCE_M).max(range_m / 2.0);
    (offset + slope * closest_range_m.clamp(min_range_m, range_m + MAX_DEPTH_DIFFERENCE_M)).norm()
}

#[cfg(test)]
mod tests {
    use nalgebra::UnitQuaternion;

    use super::*;
    use crate::types::MonotonicTime;

    const CAMERA_POSITIONS: [[f64; 3]; 5] =
        [[-16.0, 8.0, -16.0], [-13.0, 6.0, -20.0], [-12.0, -10.0, -20.0], [-11.0, -11.0, -23.0], [-10.0, 5.0, -20.0]];
    const DEFECT_POSITIONS: [[f64; 3]; 4] =
        [[2.0, -2.0, -13.0], [-3.0, 2.0, -11.0], [4.0, 5.0, -8.0], [4.0, 5.0, -11.0]];

    /// Each observation is an image index and a defect index. The last image's position has the error `error_m`.
    ///
    /// Returns each group's defect indices, and whether it was triangulated.
    fn group_observations(
        observations: &[(usize, usize)],
        error_m: [f64; 3],
        compare: impl Fn(usize, usize) -> Similarity,
    ) -> Vec<(Vec<usize>, bool)> {
        let create_ray = |&(image, defect): &(usize, usize)| {
            let camera = Vector3::from(CAMERA_POSITIONS[image]);
            let direction = Vector3::from(DEFECT_POSITIONS[defect]) - camera;
            Ray {
                time: MonotonicTime(image as f64),
                origin: if image == CAMERA_POSITIONS.len() - 1 { camera + Vector3::from(error_m) } else { camera },
                origin_sigma_m: Vector3::repeat(1.5),
                ned_from_camera: UnitQuaternion::rotation_between(&Vector3::x(), &direction).unwrap(),
                camera_vector: Vector3::x(),
                heading_sigma_rad: 0.05,
                noise_sigma_rad: 0.003,
            }
        };
        let rays: Vec<_> = observations.iter().map(create_ray).collect();
        let mut groups: Vec<_> = associate_rays(&rays, 30.0, compare)
            .into_iter()
            .map(|group| {
                (group.ray_indices.iter().map(|&index| observations[index].1).collect(), group.estimate.is_some())
            })
            .collect();
        groups.sort();
        groups
    }

    fn list_observations(images_by_defect: &[&[usize]]) -> Vec<(usize, usize)> {
        let defects = images_by_defect.iter().enumerate();
        let mut observations: Vec<_> =
            defects.flat_map(|(defect, images)| images.iter().map(move |&image| (image, defect))).collect();
        observations.sort();
        observations
    }

    #[test]
    fn one_wrong_string_offset_does_not_prevent_triangulation() {
        let compare = |a, b| if (a == 0) == (b == 0) { Similarity::SameClassAndOffset } else { Similarity::SameClass };
        assert_eq!(group_observations(&list_observations(&[&[0, 1, 2, 3]]), [0.0; 3], compare), [(vec![0; 4], true)]);
    }

    #[test]
    fn different_classes_are_never_grouped() {
        let compare = |a, b| if a == b { Similarity::SameClassAndOffset } else { Similarity::DifferentClass };
        assert_eq!(group_observations(&list_observations(&[&[0, 1, 2, 3]]), [0.0; 3], compare), []);
    }

    #[test]
    fn image_with_a_position_error_is_corrected_by_its_other_defect() {
        let observations = list_observations(&[&[0, 1, 2, 3, 4], &[0, 1, 2, 3, 4]]);
        let compare = |a: usize, b: usize| match observations[a].1 == observations[b].1 {
            true => Similarity::SameClassAndOffset,
            false => Similarity::DifferentClass,
        };
        assert_eq!(
            group_observations(&observations, [-3.2, 0.0, -2.8], compare),
            [(vec![0; 5], true), (vec![1; 5], true)]
        );
    }

    #[test]
    fn parallel_rays_are_grouped_only_if_they_are_of_one_defect() {
        let group_defects = |[third_defect_images, fourth_defect_images]: [&[usize]; 2]| {
            let observations = list_observations(&[&[0, 1, 2, 3], &[], third_defect_images, fourth_defect_images]);
            group_observations(&observations, [0.0; 3], |_, _| Similarity::SameClassAndOffset)
        };
        assert_eq!(group_defects([&[2, 3], &[]]), [(vec![0; 4], true), (vec![2; 2], false)]);
        assert_eq!(group_defects([&[2], &[3]]), [(vec![0; 4], true)]);
    }
}

//! The error statistics of the built-in `fast` model, measured against the ground truth of rendered 4K passes.

use super::world::Occlusion;

/// The errors of a string's detection, and of those of its defects, under one [`Occlusion`].
pub struct DetectorErrors {
    /// The fraction of frames without a box for the string.
    pub string_miss_rate: f64,
    /// The fraction of frames with an additional box on a part of the string.
    pub fragment_rate: f64,
    pub score: Normal,
    /// The standard deviation of the box's horizontal centre, in pixels of the full-frame input.
    pub centre_sigma_px: f64,
    /// The box's excess width, in pixels of the full-frame input.
    pub excess_width_px: Normal,
    /// The inward error of each end of the box, as a fraction of the string's length.
    pub end_inset: Normal,
    /// The fraction of tiles on a defect that do not detect it.
    pub defect_miss_rate: f64,
    /// The fraction of frames with a false defect detection that scores just below the threshold.
    pub low_score_defect_rate: f64,
}

#[derive(Clone, Copy)]
pub struct Normal {
    pub mean: f64,
    pub sigma: f64,
}

/// The model misses 3% of unoccluded rendered defects. It misses more in real images, so the rate is at least this.
const MIN_DEFECT_MISS_RATE: f64 = 0.2;

const CLEAR: DetectorErrors = DetectorErrors {
    string_miss_rate: 0.01,
    fragment_rate: 0.0,
    score: Normal { mean: 0.63, sigma: 0.05 },
    centre_sigma_px: 0.3,
    excess_width_px: Normal { mean: -0.45, sigma: 0.8 },
    end_inset: Normal { mean: 0.01, sigma: 0.05 },
    defect_miss_rate: MIN_DEFECT_MISS_RATE,
    low_score_defect_rate: 0.0,
};
const CLUTTERED: DetectorErrors = DetectorErrors {
    fragment_rate: 0.04,
    score: Normal { mean: 0.56, sigma: 0.09 },
    centre_sigma_px: 0.55,
    excess_width_px: Normal { mean: 0.15, sigma: 1.2 },
    end_inset: Normal { mean: 0.025, sigma: 0.1 },
    low_score_defect_rate: 0.06,
    ..CLEAR
};
const BEHIND_LATTICE: DetectorErrors = DetectorErrors {
    string_miss_rate: 0.31,
    score: Normal { mean: 0.4, sigma: 0.11 },
    centre_sigma_px: 1.1,
    excess_width_px: Normal { mean: 1.7, sigma: 1.9 },
    end_inset: Normal { mean: 0.05, sigma: 0.19 },
    defect_miss_rate: 0.78,
    ..CLUTTERED
};
const IN_FRONT_OF_STRING: DetectorErrors = DetectorErrors {
    string_miss_rate: 0.04,
    fragment_rate: 0.11,
    centre_sigma_px: 1.3,
    excess_width_px: Normal { mean: 2.6, sigma: 1.8 },
    end_inset: Normal { mean: -0.055, sigma: 0.14 },
    defect_miss_rate: 0.3,
    ..CLUTTERED
};
const BEHIND_STRING: DetectorErrors = DetectorErrors { string_miss_rate: 0.92, ..BEHIND_LATTICE };

impl DetectorErrors {
    pub fn for_occlusion(occlusion: Occlusion) -> &'static Self {
        match occlusion {
            Occlusion::Clear => &CLEAR,
            Occlusion::Cluttered => &CLUTTERED,
            Occlusion::BehindLattice => &BEHIND_LATTICE,
            Occlusion::InFrontOfString => &IN_FRONT_OF_STRING,
            Occlusion::BehindString => &BEHIND_STRING,
        }
    }
}

impl Normal {
    /// The value that is `sigma_count` standard deviations above the mean.
    pub fn compute_value(self, sigma_count: f64) -> f64 {
        self.mean + self.sigma * sigma_count
    }
}

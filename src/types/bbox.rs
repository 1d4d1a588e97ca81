//! Axis-aligned bounding boxes and their overlap measures.

use nalgebra::{Point2, Vector2};
use serde::{Deserialize, Serialize};

/// Two boxes show the same defect if their intersection covers more than this fraction of the smaller one.
const SAME_DEFECT_MIN_OVERLAP: f32 = 0.7;

/// An axis-aligned box in pixels. Integer coordinates are the top left corners of pixels, not their centres.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoundingBox {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl BoundingBox {
    pub const fn new(left: f32, top: f32, right: f32, bottom: f32) -> Self {
        Self { left, top, right, bottom }
    }

    pub fn from_centre_size(centre: Point2<f32>, size: Vector2<f32>) -> Self {
        let top_left = centre - size / 2.0;
        let bottom_right = centre + size / 2.0;
        Self::new(top_left.x, top_left.y, bottom_right.x, bottom_right.y)
    }

    pub fn width(&self) -> f32 {
        self.right - self.left
    }

    pub fn height(&self) -> f32 {
        self.bottom - self.top
    }

    pub fn size(&self) -> Vector2<f32> {
        Vector2::new(self.width(), self.height())
    }

    pub fn centre(&self) -> Point2<f32> {
        Point2::new(self.left + self.right, self.top + self.bottom) / 2.0
    }

    pub fn area(&self) -> f32 {
        self.width().max(0.0) * self.height().max(0.0)
    }

    /// Left, top, right and bottom.
    pub fn to_ltrb(&self) -> [f32; 4] {
        [self.left, self.top, self.right, self.bottom]
    }

    pub fn contains(&self, point: Point2<f32>) -> bool {
        (self.left..=self.right).contains(&point.x) && (self.top..=self.bottom).contains(&point.y)
    }

    /// Moves each edge outwards by `margin`.
    pub fn padded(&self, margin: f32) -> Self {
        Self::new(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)
    }

    /// For disjoint boxes, the result has a negative width or height and an area of 0.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::new(
            self.left.max(other.left),
            self.top.max(other.top),
            self.right.min(other.right),
            self.bottom.min(other.bottom),
        )
    }

    /// The smallest box that contains both.
    pub fn union(&self, other: &Self) -> Self {
        Self::new(
            self.left.min(other.left),
            self.top.min(other.top),
            self.right.max(other.right),
            self.bottom.max(other.bottom),
        )
    }

    /// Swaps the x and y axes.
    pub fn transposed(&self) -> Self {
        Self::new(self.top, self.left, self.bottom, self.right)
    }

    /// Intersection over union, from 0 to 1.
    pub fn iou(&self, other: &Self) -> f32 {
        let intersection_area = self.intersection(other).area();
        if intersection_area > 0.0 { intersection_area / (self.area() + other.area() - intersection_area) } else { 0.0 }
    }

    /// Two detections of one defect often differ in extent, so the overlap is relative to the smaller box, not IoU.
    pub fn is_same_defect(&self, other: &Self) -> bool {
        self.intersection_over_smaller(other) > SAME_DEFECT_MIN_OVERLAP
    }

    /// The fraction of the smaller box that is inside the other, from 0 to 1.
    pub fn intersection_over_smaller(&self, other: &Self) -> f32 {
        let intersection_area = self.intersection(other).area();
        if intersection_area > 0.0 { intersection_area / self.area().min(other.area()) } else { 0.0 }
    }
}

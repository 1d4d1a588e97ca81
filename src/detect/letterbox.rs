//! The letterbox transform between image coordinates and a network's input tensor.

use crate::types::{BoundingBox, Size};

/// Maps a region of an image onto a rectangle of the input tensor. The rest of the tensor is padding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Letterbox {
    /// The source region, in image pixels.
    pub region: BoundingBox,
    /// The size of the resized region, in input pixels.
    pub size: Size,
    /// The x and y of the resized region's top left corner, in input pixels.
    pub offset: [u32; 2],
}

impl Letterbox {
    /// Fits the entire image into the centre of the input, with the same rounding as YOLO training code.
    pub fn from_full_frame(image_size: Size, input_size: Size) -> Self {
        let x_scale = f64::from(input_size.width) / f64::from(image_size.width);
        let y_scale = f64::from(input_size.height) / f64::from(image_size.height);
        let scale = x_scale.min(y_scale);
        let scale_length = |length: u32| ((f64::from(length) * scale).round_ties_even() as u32).max(1);
        let size = Size::new(scale_length(image_size.width), scale_length(image_size.height));
        let offset = [(input_size.width - size.width) / 2, (input_size.height - size.height) / 2];
        Self { region: image_size.to_bbox(), size, offset }
    }

    /// Maps `window` onto the entire input. Any part of `window` outside the image becomes padding.
    pub fn from_window(window: BoundingBox, image_size: Size, input_size: Size) -> Self {
        let region = window.intersection(&image_size.to_bbox());
        // Returns the region's offset and length along one axis, in input pixels.
        let map_axis = |region_offset: f32, region_length: f32, window_length: f32, input_length: u32| {
            let to_input_pixels = |length: f32| (length / window_length * input_length as f32).round() as u32;
            let offset = to_input_pixels(region_offset).min(input_length - 1);
            let length = to_input_pixels(region_length).clamp(1, input_length - offset);
            (offset, length)
        };
        let (x, width) = map_axis(region.left - window.left, region.width(), window.width(), input_size.width);
        let (y, height) = map_axis(region.top - window.top, region.height(), window.height(), input_size.height);
        Self { region, size: Size::new(width, height), offset: [x, y] }
    }

    /// The same transform with the x and y axes exchanged.
    pub fn transposed(self) -> Self {
        let [x, y] = self.offset;
        Self { region: self.region.transposed(), size: self.size.transposed(), offset: [y, x] }
    }

    /// Converts `bbox` from input pixels. A box that extends into the padding is clipped to `region`, not discarded.
    pub fn to_image_coordinates(self, bbox: BoundingBox) -> BoundingBox {
        let Self { region, size, offset: [x_offset, y_offset] } = self;
        let map_x = |x: f32| region.left + (x - x_offset as f32) * region.width() / size.width as f32;
        let map_y = |y: f32| region.top + (y - y_offset as f32) * region.height() / size.height as f32;
        BoundingBox::new(map_x(bbox.left), map_y(bbox.top), map_x(bbox.right), map_y(bbox.bottom)).intersection(&region)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INPUT_SIZE: Size = Size::new(640, 640);

    #[test]
    fn box_extending_into_padding_is_clipped_to_last_image_row() {
        let letterbox = Letterbox::from_full_frame(Size::new(1920, 1080), INPUT_SIZE);
        let bbox = letterbox.to_image_coordinates(BoundingBox::new(100.0, 400.0, 200.0, 500.44));
        assert_eq!(bbox, BoundingBox::new(300.0, 780.0, 600.0, 1080.0));
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn box_is_clipped_at_every_edge_for_any_image_size(width in 1..6000u32, height in 1..6000u32) {
            let image_size = Size::new(width, height);
            let letterbox = Letterbox::from_full_frame(image_size, INPUT_SIZE);
            let Letterbox { size, offset: [x, y], .. } = letterbox;
            let content = BoundingBox::new(x as f32, y as f32, (x + size.width) as f32, (y + size.height) as f32);
            prop_assert!(content.right <= 640.0 && content.bottom <= 640.0);
            prop_assert_eq!(letterbox.to_image_coordinates(content.padded(0.44)), image_size.to_bbox());
        }

        #[test]
        fn window_crossing_image_border_keeps_its_scale_and_position(
            left in -300f32..900.0,
            top in -300f32..400.0,
            side in 400f32..2000.0,
        ) {
            let window = BoundingBox::new(left, top, left + side, top + side);
            let letterbox = Letterbox::from_window(window, Size::new(1000, 500), INPUT_SIZE);
            let expected = letterbox.region.padded(-10.0);
            let map_x = |x: f32| (x - left) * 640.0 / side;
            let map_y = |y: f32| (y - top) * 640.0 / side;
            let input_bbox = BoundingBox::new(
                map_x(expected.left),
                map_y(expected.top),
                map_x(expected.right),
                map_y(expected.bottom),
            );
            let actual = letterbox.to_image_coordinates(input_bbox);
            for (actual_edge, expected_edge) in actual.to_ltrb().into_iter().zip(expected.to_ltrb()) {
                prop_assert!((actual_edge - expected_edge).abs() <= side / 640.0);
            }
        }
    }
}

//! Compares the optimised path from an image to an input tensor with a direct reference implementation.

use super::letterbox::Letterbox;
use crate::imaging::{Filter, Resampler};
use crate::runtime::{DataType, InputSpec, InputTensor, TensorData};
use crate::types::{ColourMatrix, Image, PixelFormat, Plane, Size, YuvColour};

const INPUT_SIDE_PX: u32 = 96;
const INPUT_SIZE: Size = Size::new(INPUT_SIDE_PX, INPUT_SIDE_PX);
/// Follows each row of a test image, and causes a large error if it is read as pixels.
const ROW_PADDING: [u8; 24] = [255; 24];

/// Returns RGB levels from 0 to 1. The chroma is smooth, as 4:2:0 subsampling requires, and the luma has fine detail.
fn sample_test_pattern(x: f32, y: f32) -> [f32; 3] {
    let detail = 0.08 * (x * 1.3).sin() * (y * 0.9).cos();
    [0.5 + 0.35 * (x / 40.0).sin(), 0.5 + 0.35 * (y / 35.0).cos(), 0.5 - 0.35 * ((x + y) / 55.0).sin()]
        .map(|level| level + detail)
}

fn encode_rgb(rgb: [f32; 3]) -> Vec<u8> {
    rgb.map(|level| (level * 255.0).round() as u8).to_vec()
}

fn encode_yuv([red, green, blue]: [f32; 3], encoding: YuvColour) -> [u8; 3] {
    let (red_weight, blue_weight) =
        if encoding.matrix == ColourMatrix::Bt601 { (0.299, 0.114) } else { (0.2126, 0.0722) };
    let luma = red_weight * red + (1.0 - red_weight - blue_weight) * green + blue_weight * blue;
    let (black_level, luma_span, chroma_span) =
        if encoding.full_range { (0.0, 255.0, 255.0) } else { (16.0, 219.0, 224.0) };
    let encode_chroma = |level: f32, weight: f32| 128.0 + chroma_span * (level - luma) / (2.0 * (1.0 - weight));
    [black_level + luma_span * luma, encode_chroma(blue, blue_weight), encode_chroma(red, red_weight)]
        .map(|level| level.round() as u8)
}

fn render_test_image(size: Size, format: PixelFormat) -> Image {
    let mut bytes = Vec::new();
    let mut planes = Vec::new();
    let mut add_plane = |subsampling: u32, encode_pixel: &dyn Fn([f32; 3]) -> Vec<u8>| {
        let offset = bytes.len();
        let plane_size = Size::new(size.width.div_ceil(subsampling), size.height.div_ceil(subsampling));
        let to_image_coordinate = |index: u32| (index as f32 + 0.5) * subsampling as f32 - 0.5;
        for y in 0..plane_size.height {
            for x in 0..plane_size.width {
                bytes.extend(encode_pixel(sample_test_pattern(to_image_coordinate(x), to_image_coordinate(y))));
            }
            bytes.extend(ROW_PADDING);
        }
        let stride = (bytes.len() - offset) / plane_size.height as usize;
        planes.push(Plane { offset, stride, size: plane_size });
    };
    match format {
        PixelFormat::Rgb => add_plane(1, &encode_rgb),
        PixelFormat::Rgba => add_plane(1, &|rgb| [encode_rgb(rgb), vec![0]].concat()),
        PixelFormat::Nv12(encoding) => {
            add_plane(1, &|rgb| encode_yuv(rgb, encoding)[..1].to_vec());
            add_plane(2, &|rgb| encode_yuv(rgb, encoding)[1..].to_vec());
        }
        PixelFormat::Planar(encoding) => {
            for (channel, subsampling) in [1, 2, 2].into_iter().enumerate() {
                add_plane(subsampling, &|rgb| vec![encode_yuv(rgb, encoding)[channel]]);
            }
        }
    }
    planes.resize(3, Plane::default());
    Image { format, planes: planes.try_into().unwrap(), bytes: Box::new(bytes) }
}

/// The reference implementation: the tensor value at (`x`, `y`) after letterboxing with bilinear interpolation.
fn compute_expected_value(image_size: Size, channel: usize, x: u32, y: u32) -> f32 {
    let input_side = INPUT_SIDE_PX as f32;
    let scale = input_side / image_size.width.max(image_size.height) as f32;
    // Returns `None` in the padding.
    let to_image_coordinate = |input_coordinate: u32, image_length: u32| {
        let image_length = image_length as f32;
        let scaled_length = (image_length * scale).round_ties_even();
        let scaled_coordinate = input_coordinate as f32 - ((input_side - scaled_length) / 2.0).floor();
        if !(0.0..scaled_length).contains(&scaled_coordinate) {
            return None;
        }
        Some(((scaled_coordinate + 0.5) * image_length / scaled_length - 0.5).clamp(0.0, image_length - 1.0))
    };
    let (Some(x), Some(y)) = (to_image_coordinate(x, image_size.width), to_image_coordinate(y, image_size.height))
    else {
        return 114.0 / 255.0;
    };
    let mut value = 0.0;
    for (x_offset, y_offset) in [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)] {
        let (pixel_x, pixel_y) = (x.floor() + x_offset, y.floor() + y_offset);
        let level = sample_test_pattern(pixel_x, pixel_y)[channel];
        value += level * (1.0 - (pixel_x - x).abs()) * (1.0 - (pixel_y - y).abs());
    }
    value
}

/// Returns the largest difference from the reference implementation, in 8-bit levels.
fn measure_max_error(image_size: Size, image: &Image) -> f32 {
    let letterbox = Letterbox::from_full_frame(image_size, INPUT_SIZE);
    let mut resampler = Resampler::default();
    let rgba = resampler.crop_resize_rgba(image, letterbox.region, letterbox.size, Filter::Bilinear).unwrap();
    let spec = InputSpec { size: INPUT_SIZE, data_type: DataType::F32, channels_last: false, batch_size: 1 };
    let mut input = InputTensor::new(spec);
    input.fill_from_rgba(rgba, letterbox.size, letterbox.offset);

    let TensorData::F32(values) = input.data else { unreachable!() };
    let errors = (0u32..).zip(values).map(|(index, value)| {
        let channel = index as usize / INPUT_SIZE.pixel_count();
        let (x, y) = (index % INPUT_SIDE_PX, index / INPUT_SIDE_PX % INPUT_SIDE_PX);
        (value - compute_expected_value(image_size, channel, x, y)).abs() * 255.0
    });
    errors.fold(0.0, f32::max)
}

#[test]
fn input_tensor_matches_reference_letterbox_for_every_pixel_format() {
    let mut formats = vec![PixelFormat::Rgb, PixelFormat::Rgba];
    for matrix in [ColourMatrix::Bt601, ColourMatrix::Bt709] {
        for full_range in [false, true] {
            let encoding = YuvColour { matrix, full_range };
            formats.extend([PixelFormat::Nv12(encoding), PixelFormat::Planar(encoding)]);
        }
    }
    for format in formats {
        for size in [Size::new(320, 180), Size::new(131, 277), Size::new(60, 41)] {
            let error = measure_max_error(size, &render_test_image(size, format));
            assert!(error < 4.5, "{format:?} at {size:?} has an error of {error} levels");
        }
    }
}

#[test]
fn comparison_with_reference_detects_wrong_colour_matrix() {
    let size = Size::new(320, 180);
    let make_format = |matrix| PixelFormat::Nv12(YuvColour { matrix, full_range: false });
    let bt709_image = render_test_image(size, make_format(ColourMatrix::Bt709));
    let mislabelled_image = Image { format: make_format(ColourMatrix::Bt601), ..bt709_image };
    assert!(measure_max_error(size, &mislabelled_image) > 15.0);
}

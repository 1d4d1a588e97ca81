//! A network's input and output tensors.

use half::f16;

use crate::types::Size;

/// The level of all three channels in the letterbox padding, as in YOLO training.
const PADDING_LEVEL: u8 = 114;

/// The element type of an input tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    F32,
    F16,
    U8,
}

/// The shape and element type of an RGB input tensor, with every dynamic dimension resolved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputSpec {
    pub size: Size,
    pub data_type: DataType,
    /// True for the NHWC layout, false for NCHW.
    pub channels_last: bool,
    /// Only the first image of a batch is used.
    pub batch_size: usize,
}

impl InputSpec {
    pub fn shape(&self) -> [usize; 4] {
        let (width, height) = (self.size.width as usize, self.size.height as usize);
        if self.channels_last { [self.batch_size, height, width, 3] } else { [self.batch_size, 3, height, width] }
    }
}

/// Floating-point levels range from 0 to 1, and integer levels from 0 to 255.
#[derive(Clone)]
pub enum TensorData {
    F32(Vec<f32>),
    F16(Vec<f16>),
    U8(Vec<u8>),
}

/// A network's input buffer, allocated once and refilled for each inference.
#[derive(Clone)]
pub struct InputTensor {
    pub spec: InputSpec,
    pub data: TensorData,
}

impl InputTensor {
    pub fn new(spec: InputSpec) -> Self {
        let element_count = spec.shape().iter().product();
        let data = match spec.data_type {
            DataType::F32 => TensorData::F32(vec![0.0; element_count]),
            DataType::F16 => TensorData::F16(vec![f16::ZERO; element_count]),
            DataType::U8 => TensorData::U8(vec![0; element_count]),
        };
        Self { spec, data }
    }

    /// Copies `rgba`, an image of `size`, into the tensor with its top left corner at `offset` (x, y), and fills
    /// the remainder with grey padding.
    pub fn fill_from_rgba(&mut self, rgba: &[u8], size: Size, offset: [u32; 2]) {
        let writer = TensorWriter { rgba, image_size: size, offset, spec: self.spec };
        match &mut self.data {
            TensorData::F32(values) => writer.write_tensor(values, |level| f32::from(level) * (1.0 / 255.0)),
            TensorData::U8(values) => writer.write_tensor(values, |level| level),
            TensorData::F16(values) => {
                let lookup_table: [f16; 256] = std::array::from_fn(|level| f16::from_f32(level as f32 / 255.0));
                writer.write_tensor(values, |level| lookup_table[usize::from(level)]);
            }
        }
    }
}

/// The part of [`InputTensor::fill_from_rgba`] that is generic over the element type.
struct TensorWriter<'a> {
    rgba: &'a [u8],
    image_size: Size,
    offset: [u32; 2],
    spec: InputSpec,
}

impl TensorWriter<'_> {
    fn write_tensor<T: Copy>(&self, values: &mut [T], convert_level: impl Fn(u8) -> T) {
        let pixel_count = self.spec.size.pixel_count();
        let first_image = &mut values[..pixel_count * 3];
        let padding = convert_level(PADDING_LEVEL);
        if self.spec.channels_last {
            let (pixels, _) = first_image.as_chunks_mut();
            self.write_plane(pixels, [padding; 3], |[red, green, blue, _]| [red, green, blue].map(&convert_level));
            return;
        }
        for (channel, plane) in first_image.chunks_exact_mut(pixel_count).enumerate() {
            // The compiler vectorises a shift of 32-bit pixels, but not a read of every fourth byte.
            self.write_plane(plane, padding, |pixel| convert_level((u32::from_le_bytes(pixel) >> (8 * channel)) as u8));
        }
    }

    /// `plane` has one element for each pixel of the tensor.
    fn write_plane<T: Copy>(&self, plane: &mut [T], padding: T, convert_pixel: impl Fn([u8; 4]) -> T) {
        let [left, top] = self.offset.map(|offset| offset as usize);
        let width = self.image_size.width as usize;
        let mut source_rows = self.rgba.as_chunks().0.chunks_exact(width);
        for (row_index, row) in plane.chunks_exact_mut(self.spec.size.width as usize).enumerate() {
            let source_row = if row_index >= top { source_rows.next() } else { None };
            let Some(source_row) = source_row else {
                row.fill(padding);
                continue;
            };
            row[..left].fill(padding);
            for (value, pixel) in row[left..left + width].iter_mut().zip(source_row) {
                *value = convert_pixel(*pixel);
            }
            row[left + width..].fill(padding);
        }
    }
}

/// A network's first output for the first image of the batch, as a row-major matrix.
#[derive(Clone, Copy, Debug)]
pub struct OutputTensor<'a> {
    pub row_count: usize,
    pub column_count: usize,
    pub values: &'a [f32],
}

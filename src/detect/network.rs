//! Runs one detection network: fills its input tensor, decodes its output and applies non-maximum suppression (NMS).

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::letterbox::Letterbox;
use super::metadata::NetworkSpec;
use super::{decode, nms};
use crate::config::Layout;
use crate::imaging::{Filter, Resampler};
use crate::runtime::{Backend, InputSpec, InputTensor};
use crate::types::{BoundingBox, Detection, Image, Size};

/// Locked only for inference and decoding, so that workers that share a session preprocess concurrently.
pub type SharedBackend = Arc<Mutex<dyn Backend>>;

/// How to interpret a network's output tensor.
#[derive(Clone, Debug)]
pub struct OutputSpec {
    pub layout: Layout,
    /// Maps each of the network's class indices to an index into the classes of the model, which may have several
    /// networks.
    pub class_indices: Vec<usize>,
}

/// One worker's handle to a network, with that worker's buffers.
#[derive(Clone)]
pub struct Network {
    backend: SharedBackend,
    output_spec: OutputSpec,
    nms_iou: f32,
    input_spec: InputSpec,
    /// Allocated on first use, since a worker may never run this network.
    input: Option<InputTensor>,
    /// RGBA pixels, reused by [`Self::infer_transposed`].
    transpose_buffer: Vec<[u8; 4]>,
}

impl Network {
    pub fn new(backend: SharedBackend, spec: &NetworkSpec, output_spec: OutputSpec) -> Self {
        Self {
            backend,
            output_spec,
            nms_iou: spec.nms_iou,
            input_spec: spec.input,
            input: None,
            transpose_buffer: Vec::new(),
        }
    }

    pub fn input_size(&self) -> Size {
        self.input_spec.size
    }

    /// Whether the network outputs `class`, an index into the model's classes.
    pub fn has_class(&self, class: usize) -> bool {
        self.output_spec.class_indices.contains(&class)
    }

    /// `rgba` is `letterbox.region` resized to `letterbox.size`. `min_scores` is indexed by the model's classes.
    /// Returns detections in image coordinates, highest score first.
    pub fn infer(&mut self, rgba: &[u8], letterbox: Letterbox, min_scores: &[f32]) -> Result<Vec<Detection>> {
        let OutputSpec { layout, class_indices } = &self.output_spec;
        let input = self.input.get_or_insert_with(|| InputTensor::new(self.input_spec));
        input.fill_from_rgba(rgba, letterbox.size, letterbox.offset);
        let network_min_scores: Vec<_> = class_indices.iter().map(|&class| min_scores[class]).collect();

        let mut backend = self.backend.lock().expect("a panic ends the process");
        let candidates = decode::decode_detections(*layout, backend.run(input)?, &network_min_scores)?;
        drop(backend);

        // An end-to-end network outputs no duplicates, so its detections are only sorted and limited in number.
        let needs_nms = *layout != Layout::EndToEnd;
        let mut detections = nms::suppress_duplicates(candidates, |a, b| needs_nms && a.iou(b) > self.nms_iou);
        for detection in &mut detections {
            detection.class = class_indices[detection.class];
            detection.bbox = letterbox.to_image_coordinates(detection.bbox);
        }
        detections.retain(|detection| detection.bbox.area() > 0.0);
        Ok(detections)
    }

    /// As [`Self::infer`], on a `window` of `image` that is resized with antialiasing.
    pub fn infer_region(
        &mut self,
        window: BoundingBox,
        min_scores: &[f32],
        image: &Image,
        resampler: &mut Resampler,
    ) -> Result<Vec<Detection>> {
        let letterbox = Letterbox::from_window(window, image.size(), self.input_size());
        let rgba = resampler.crop_resize_rgba(image, letterbox.region, letterbox.size, Filter::Antialiased)?;
        self.infer(rgba, letterbox, min_scores)
    }

    /// As [`Self::infer`], for a `letterbox` computed for the transposed input size. Transposes `rgba` before
    /// inference, and the boxes after it.
    pub fn infer_transposed(
        &mut self,
        rgba: &[u8],
        letterbox: Letterbox,
        min_scores: &[f32],
    ) -> Result<Vec<Detection>> {
        let size = letterbox.size;
        // The buffer is moved out while `infer` borrows `self`, and restored even if that fails.
        let mut pixels = std::mem::take(&mut self.transpose_buffer);
        pixels.resize(size.pixel_count(), [0; 4]);
        transpose::transpose(rgba.as_chunks().0, &mut pixels, size.width as usize, size.height as usize);
        let result = self.infer(pixels.as_flattened(), letterbox.transposed(), min_scores);
        self.transpose_buffer = pixels;

        let mut detections = result?;
        for detection in &mut detections {
            detection.bbox = detection.bbox.transposed();
        }
        Ok(detections)
    }
}

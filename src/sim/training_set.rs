//! Renders labelled images of towers of many designs, at many scales, as a YOLO data set.

use std::f64::consts::TAU;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::RgbaImage;
use image::codecs::jpeg::JpegEncoder;
use nalgebra::{Vector2, Vector3};

use super::noise::NoiseGenerator;
use super::render::{BackgroundRenderer, Framebuffer, Scene};
use super::world::tower::TowerDesign;
use super::world::{Camera, DefectClass, InsulatorString, Tower};
use crate::camera::read_still;
use crate::imaging::{Filter, Resampler};
use crate::types::{BoundingBox, Size};

const IMAGE_SIZE: Size = Size::new(1024, 576);
const JPEG_QUALITY: u8 = 92;
const MAX_HORIZONTAL_FOV_DEG: f64 = 80.0;
/// Thinner strings get no defects, which would have too few pixels to be recognizable.
const MIN_DEFECTIVE_THICKNESS_PX: f64 = 18.0;
/// The probability of a procedural background, even though background images are available.
const PROCEDURAL_BACKGROUND_PROBABILITY: f64 = 0.25;
/// An image whose seed is a multiple of this goes to the `val` split.
const VALIDATION_INTERVAL: u64 = 20;
/// The content of `data.yaml`. A class id is an index into `names`.
const DATA_YAML: &str = "\
# Rendered by pylonwatch
train: images/train
val: images/val
names: [insulator, broken, flashover, missing]
";
const INSULATOR_CLASS_ID: u8 = 0;

pub struct TrainingSet {
    directory: PathBuf,
    background_paths: Vec<PathBuf>,
}

impl TrainingSet {
    /// `output_directory` must be absent, empty, or a data set that this function created.
    pub fn create(output_directory: &Path, background_paths: Vec<PathBuf>) -> Result<Self> {
        let yaml_path = output_directory.join("data.yaml");
        fs::create_dir_all(output_directory)?;
        let is_empty = output_directory.read_dir()?.next().is_none();
        ensure!(
            is_empty || fs::read_to_string(&yaml_path).is_ok_and(|text| text == DATA_YAML),
            "the output directory {} holds other files; specify an empty directory",
            output_directory.display()
        );
        fs::write(yaml_path, DATA_YAML)?;
        for subdirectory in ["images/train", "images/val", "labels/train", "labels/val"] {
            fs::create_dir_all(output_directory.join(subdirectory))?;
        }
        Ok(Self { directory: output_directory.to_owned(), background_paths })
    }

    /// Renders the image that `seed` generates, and writes it and its labels to files that are named after `seed`.
    pub fn add_image(&self, seed: u64) -> Result<()> {
        let noise = &mut NoiseGenerator::new(seed);
        let design = TowerDesign {
            is_tension: noise.sample_bernoulli(0.4),
            has_double_strings: noise.sample_bernoulli(0.2),
            ..TowerDesign::sample_suspension(noise)
        };
        let mut tower = Tower::sample(String::new(), design, Vector3::zeros(), Vector3::x(), noise);
        let camera = sample_camera(&tower, noise);
        for string in &mut tower.strings {
            add_visible_defects(string, &camera, noise);
        }

        let scene = Scene::sample(std::slice::from_ref(&tower), |_| false, noise);
        let is_procedural =
            self.background_paths.is_empty() || noise.sample_bernoulli(PROCEDURAL_BACKGROUND_PROBABILITY);
        let mut framebuffer = if is_procedural {
            BackgroundRenderer::new(noise).render_frame(&camera, &scene.lighting)?
        } else {
            let background_index = noise.sample_index(self.background_paths.len());
            crop_background(&self.background_paths[background_index], noise)?
        };
        scene.draw_towers(&camera, &mut framebuffer);

        let split = if seed.is_multiple_of(VALIDATION_INTERVAL) { "val" } else { "train" };
        self.write_file(&format!("images/{split}/{seed:06}.jpg"), &encode_jpeg(framebuffer)?)?;
        self.write_file(&format!("labels/{split}/{seed:06}.txt"), format_labels(&tower, &camera).as_bytes())
    }

    fn write_file(&self, relative_path: &str, content: &[u8]) -> Result<()> {
        let path = self.directory.join(relative_path);
        fs::write(&path, content).with_context(|| format!("cannot write to {}", path.display()))
    }
}

/// Samples a close-up of one string or, with equal probability, a view of most of the tower.
fn sample_camera(tower: &Tower, noise: &mut NoiseGenerator) -> Camera {
    let is_close_up = noise.sample_bernoulli(0.5);
    let target = if is_close_up {
        tower.strings[noise.sample_index(tower.strings.len())].midpoint()
    } else {
        tower.string_centroid()
    };
    // The string thickness is log-uniform, from the minimum to four times that.
    let min_thickness_px = if is_close_up { 22.0 } else { 6.0 };
    let thickness_px = min_thickness_px * 4f64.powf(noise.sample_uniform(0.0, 1.0));
    let range_m = noise.sample_uniform(9.0, 28.0);
    let min_focal_px = Camera::compute_focal_length_px(IMAGE_SIZE, MAX_HORIZONTAL_FOV_DEG);
    let focal_px = (thickness_px * range_m / tower.design.disc_model.diameter_m).max(min_focal_px);
    let camera_at_target = Camera {
        ned: target.into(),
        bearing_rad: noise.sample_uniform(0.0, TAU),
        elevation_rad: (noise.sample_normal(0.35) - 0.25).clamp(-1.2, 0.5),
        roll_rad: noise.sample_normal(0.03),
        focal_px,
        size: IMAGE_SIZE,
    };

    // Move the camera back, so that the target is at a random offset from the image centre.
    let [right, down, forward] = camera_at_target.axes();
    let x_offset_px = noise.sample_uniform(-300.0, 300.0);
    let y_offset_px = noise.sample_uniform(-130.0, 130.0);
    let towards_target = forward + (right * x_offset_px + down * y_offset_px) / focal_px;
    Camera { ned: (target - towards_target * range_m).into(), ..camera_at_target }
}

/// Adds 0 to 2 defects to `string`, if `camera` would show them. The tower must be at the origin.
fn add_visible_defects(string: &mut InsulatorString, camera: &Camera, noise: &mut NoiseGenerator) {
    let towards_camera = (camera.position() - string.midpoint()).normalize();
    // In a view along the string, its shells occlude each other.
    let is_side_view = towards_camera.dot(&string.direction).abs() < 0.75;
    // Behind the tower's body, the legs occlude the string.
    let horizontal_position = string.midpoint().xy();
    let horizontal_direction = towards_camera.xy().normalize();
    let is_in_front_of_body = horizontal_position.dot(&horizontal_direction) > 0.0;
    let is_beside_body = horizontal_position.perp(&horizontal_direction).abs() > 1.3;
    let is_thick_enough = string.project_thickness_px(camera) >= MIN_DEFECTIVE_THICKNESS_PX;
    if is_thick_enough && is_side_view && (is_in_front_of_body || is_beside_body) {
        let defect_count = noise.choose(&[0, 0, 1, 1, 2]);
        for _ in 0..defect_count {
            let defect = string.sample_defect(towards_camera, noise);
            string.defects.push(defect);
        }
    }
}

/// Returns a random crop of the image at `path`, resized to `IMAGE_SIZE` without changing its aspect ratio.
fn crop_background(path: &Path, noise: &mut NoiseGenerator) -> Result<Framebuffer> {
    let image = read_still(path)?;
    let bounds = image.size().to_bbox();
    let output_size = IMAGE_SIZE.to_bbox().size();
    let max_scale = bounds.size().component_div(&output_size).min();
    let crop_size = output_size * max_scale * noise.sample_uniform(0.7, 0.99) as f32;
    let offset_fractions = Vector2::from_fn(|_, _| noise.sample_uniform(-0.5, 0.5) as f32);
    let centre_offset = (bounds.size() - crop_size).component_mul(&offset_fractions);
    let region = BoundingBox::from_centre_size(bounds.centre() + centre_offset, crop_size).intersection(&bounds);
    let rgba = Resampler::default().crop_resize_rgba(&image, region, IMAGE_SIZE, Filter::Antialiased)?.to_vec();
    Ok(Framebuffer { size: IMAGE_SIZE, rgba })
}

fn encode_jpeg(framebuffer: Framebuffer) -> Result<Vec<u8>> {
    let image = RgbaImage::from_raw(framebuffer.size.width, framebuffer.size.height, framebuffer.rgba)
        .expect("a framebuffer has four bytes for each pixel");
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&image)?;
    Ok(jpeg)
}

/// Returns a YOLO label line for each string and each defect that is sufficiently inside the image.
fn format_labels(tower: &Tower, camera: &Camera) -> String {
    let mut labels = String::new();
    for string in &tower.strings {
        if let Some(bbox) = string.project_bbox(camera).and_then(clip_string_bbox) {
            labels += &format_label(INSULATOR_CLASS_ID, bbox);
        }
        for defect in &string.defects {
            if let Some(bbox) =
                string.project_defect_bbox(defect, camera).and_then(|bbox| camera.clip_visible_bbox(bbox))
            {
                labels += &format_label(get_class_id(defect.class), bbox);
            }
        }
    }
    labels
}

/// Clips `bbox` to the image. Returns `None` unless more than a fifth of its area remains.
fn clip_string_bbox(bbox: BoundingBox) -> Option<BoundingBox> {
    let clipped = bbox.intersection(&IMAGE_SIZE.to_bbox());
    (clipped.area() > bbox.area() / 5.0).then_some(clipped)
}

fn format_label(class_id: u8, bbox: BoundingBox) -> String {
    let image_size = IMAGE_SIZE.to_bbox().size();
    let centre = bbox.centre().coords.component_div(&image_size);
    let size = bbox.size().component_div(&image_size);
    format!("{class_id} {:.6} {:.6} {:.6} {:.6}\n", centre.x, centre.y, size.x, size.y)
}

/// Returns the index of `class` in the `names` of `DATA_YAML`.
fn get_class_id(class: DefectClass) -> u8 {
    match class {
        DefectClass::Broken => 1,
        DefectClass::Flashover => 2,
        DefectClass::Missing => 3,
    }
}

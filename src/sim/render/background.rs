//! Renders the fields, forest and sky behind the towers from two tileable procedural textures.

use anyhow::Result;
use nalgebra::{Vector2, Vector3};

use super::framebuffer::{Framebuffer, scale_to_width};
use super::lighting::Lighting;
use super::value_noise::sample_value_noise;
use crate::imaging::{Filter, Resampler};
use crate::sim::noise::NoiseGenerator;
use crate::sim::world::Camera;
use crate::sim::world::camera::compute_distortion_factor;
use crate::sim::world::disc_model::Colour;
use crate::types::Image;

/// The background is rendered at this width and upsampled, which blurs it as if the focus were on the tower.
const RENDER_WIDTH_PX: u32 = 960;
/// The width and height of each texture, in texels.
const TEXTURE_SIZE: usize = 512;
const GROUND_TEXEL_M: f32 = 0.5;
/// The range at which haze makes up half of the ground's colour.
const HAZE_DISTANCE_M: f32 = 700.0;
/// The ground texture is a square grid of fields, with this many on each side.
const FIELDS_PER_SIDE: usize = 4;
const FIELD_COLOURS: [[f32; 3]; 6] =
    [[0.3, 0.42, 0.18], [0.42, 0.5, 0.24], [0.6, 0.54, 0.33], [0.42, 0.34, 0.25], [0.24, 0.34, 0.2], [0.5, 0.5, 0.42]];
const FOREST_COLOUR: Colour = Colour::new(0.14, 0.25, 0.12);

pub struct BackgroundRenderer {
    ground_texture: Vec<Colour>,
    /// The cloud cover, from 0 to 1.
    cloud_texture: Vec<f32>,
    resampler: Resampler,
}

impl BackgroundRenderer {
    pub fn new(noise: &mut NoiseGenerator) -> Self {
        let field_colours: Vec<_> =
            (0..FIELDS_PER_SIDE * FIELDS_PER_SIDE).map(|_| Colour::from(noise.choose(&FIELD_COLOURS))).collect();
        let forest_threshold = noise.sample_uniform(0.45, 0.75) as f32;
        let column_offset = noise.sample_index(TEXTURE_SIZE);

        let mut ground_texture = Vec::with_capacity(TEXTURE_SIZE * TEXTURE_SIZE);
        let mut cloud_texture = Vec::with_capacity(TEXTURE_SIZE * TEXTURE_SIZE);
        for row in 0..TEXTURE_SIZE {
            for column in 0..TEXTURE_SIZE {
                let sample_octaves = |periods: &[i32]| sample_fractal_noise(column + column_offset, row, periods);
                let ground_colour = if sample_octaves(&[6, 23]) > forest_threshold {
                    FOREST_COLOUR * (0.1 + 1.9 * sample_octaves(&[70, 170]))
                } else {
                    let field_row = row * FIELDS_PER_SIDE / TEXTURE_SIZE;
                    let field_column = column * FIELDS_PER_SIDE / TEXTURE_SIZE;
                    let field_colour = field_colours[field_row * FIELDS_PER_SIDE + field_column];
                    field_colour * (0.55 + 0.9 * sample_octaves(&[17, 61, 200]))
                };
                ground_texture.push(ground_colour);
                cloud_texture.push((3.0 * sample_octaves(&[5, 11, 27, 64]) - 1.2).clamp(0.0, 1.0));
            }
        }
        Self { ground_texture, cloud_texture, resampler: Resampler::default() }
    }

    pub fn render_frame(&mut self, camera: &Camera, lighting: &Lighting) -> Result<Framebuffer> {
        let render_size = scale_to_width(camera.size, RENDER_WIDTH_PX);
        let [right, down, forward] = camera.axes().map(Vector3::cast::<f32>);
        let camera_position = camera.position().cast::<f32>();
        let focal_lengths_per_px = (f64::from(camera.size.width) / f64::from(RENDER_WIDTH_PX) / camera.focal_px) as f32;
        let normalize_pixel =
            |index: u32, length: u32| (index as f32 + 0.5 - length as f32 / 2.0) * focal_lengths_per_px;

        let mut rgb = Vec::with_capacity(render_size.pixel_count() * 3);
        for row in 0..render_size.height {
            let y = normalize_pixel(row, render_size.height);
            for column in 0..render_size.width {
                let x = normalize_pixel(column, render_size.width);
                let distortion_factor = compute_distortion_factor(f64::from(x * x + y * y)) as f32;
                let ray_direction = forward + (right * x + down * y) / distortion_factor;
                let colour = self.shade_ray(camera_position, ray_direction, lighting);
                rgb.extend(colour.iter().map(|channel| (channel * 255.0) as u8));
            }
        }
        let image = Image::from_rgb(render_size, rgb);
        let rgba = self.resampler.crop_resize_rgba(&image, render_size.to_bbox(), camera.size, Filter::Bilinear)?;
        Ok(Framebuffer { size: camera.size, rgba: rgba.to_vec() })
    }

    /// `origin` and `direction` are in the NED frame, where the ground is the plane z = 0.
    fn shade_ray(&self, origin: Vector3<f32>, direction: Vector3<f32>, lighting: &Lighting) -> Colour {
        let haze_colour = lighting.sky_colour.lerp(&Colour::repeat(0.85), 0.6);
        let is_above_horizon = direction.z <= 0.0;
        if is_above_horizon {
            let cloud_texel = direction.xy() * 120.0 / (0.25 - direction.z);
            let cloud_cover = self.cloud_texture[compute_texel_index(cloud_texel)];
            let sky_colour = lighting.sky_colour.lerp(&Colour::repeat(0.96), cloud_cover);
            return haze_colour.lerp(&sky_colour, (-6.0 * direction.z).min(1.0));
        }
        let range_m = -origin.z / direction.z;
        let ground_texel = (origin + direction * range_m).xy() / GROUND_TEXEL_M;
        let irradiance = lighting.ambient_intensity + 0.6 * lighting.sun_intensity;
        let ground_colour = self.ground_texture[compute_texel_index(ground_texel)] * irradiance;
        ground_colour.lerp(&haze_colour, range_m / (range_m + HAZE_DISTANCE_M))
    }
}

/// Returns the mean of several octaves of value noise. Each of `periods` is an octave's cell count across the texture.
fn sample_fractal_noise(column: usize, row: usize, periods: &[i32]) -> f32 {
    let x = column as f32 / TEXTURE_SIZE as f32;
    let y = row as f32 / TEXTURE_SIZE as f32;
    let octaves = periods.iter().map(|&period| sample_value_noise(x * period as f32, y * period as f32, period));
    octaves.sum::<f32>() / periods.len() as f32
}

/// Returns the row-major index of `texel`, wrapping both coordinates.
fn compute_texel_index(texel: Vector2<f32>) -> usize {
    let column = texel.x as i64 as usize % TEXTURE_SIZE;
    let row = texel.y as i64 as usize % TEXTURE_SIZE;
    row * TEXTURE_SIZE + column
}

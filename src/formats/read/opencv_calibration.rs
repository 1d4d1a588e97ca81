//! Reads a camera calibration in the format of OpenCV's FileStorage (YAML, JSON or XML) or of ROS.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::Vector2;
use roxmltree::Document;
use serde::Deserialize;

use super::text::read_text;
use crate::types::CameraIntrinsics;

/// Some files also contain the detected corners of every calibration image.
const MAX_FILE_MIB: u64 = 16;
/// The ROS names of the distortion models that [`CameraIntrinsics`] implements.
const SUPPORTED_DISTORTION_MODELS: [&str; 2] = ["plumb_bob", "rational_polynomial"];
/// OpenCV's radial and tangential coefficients. Any further ones are thin prism and sensor tilt terms.
const SUPPORTED_COEFFICIENT_COUNT: usize = 8;
/// In image widths.
const FOCAL_LENGTH_RANGE: Range<f64> = 0.04..600.0;
/// From the image centre, in image widths.
const MAX_PRINCIPAL_POINT_OFFSET: f64 = 0.25;

#[derive(Deserialize)]
struct CalibrationFile {
    image_width: f64,
    image_height: f64,
    #[serde(alias = "cameraMatrix")]
    camera_matrix: Matrix,
    #[serde(alias = "distCoeffs", alias = "dist_coeffs")]
    distortion_coefficients: Matrix,
    /// Written by ROS.
    distortion_model: Option<String>,
    /// Written by OpenCV's calibration sample: nonzero for the fisheye model.
    #[serde(default)]
    fisheye_model: u8,
}

#[derive(Deserialize)]
struct Matrix {
    /// In row-major order.
    data: Vec<f64>,
}

pub fn read_intrinsics(path: &Path) -> Result<CameraIntrinsics> {
    read_calibration_file(path)
        .and_then(build_intrinsics)
        .with_context(|| format!("cannot use {} as camera.calibration", path.display()))
}

fn read_calibration_file(path: &Path) -> Result<CalibrationFile> {
    let text = read_text(path, MAX_FILE_MIB)?;
    if text.trim_start().starts_with('<') {
        return parse_xml(&text);
    }
    // OpenCV's first line is not a valid YAML directive. The YAML parser also accepts JSON.
    Ok(serde_saphyr::from_str(text.trim_start_matches("%YAML:1.0"))?)
}

fn parse_xml(text: &str) -> Result<CalibrationFile> {
    let document = Document::parse(text)?;
    let parse_matrix = |tag_names: &[&str]| parse_xml_numbers(&document, tag_names).map(|data| Matrix { data });
    let parse_scalar = |tag_name: &str| {
        parse_xml_numbers(&document, &[tag_name])?.pop().with_context(|| format!("`{tag_name}` is empty"))
    };
    Ok(CalibrationFile {
        image_width: parse_scalar("image_width")?,
        image_height: parse_scalar("image_height")?,
        camera_matrix: parse_matrix(&["camera_matrix", "cameraMatrix"])?,
        distortion_coefficients: parse_matrix(&["distortion_coefficients", "distCoeffs", "dist_coeffs"])?,
        distortion_model: None,
        fisheye_model: parse_scalar("fisheye_model").unwrap_or(0.0) as u8,
    })
}

/// The numbers in the first element that has one of `tag_names`, or in its `<data>` child if it has one.
fn parse_xml_numbers(document: &Document, tag_names: &[&str]) -> Result<Vec<f64>> {
    let field_name = tag_names[0];
    let element = document
        .descendants()
        .find(|node| tag_names.contains(&node.tag_name().name()))
        .with_context(|| format!("missing field `{field_name}`"))?;
    let data_element = element.children().find(|child| child.has_tag_name("data")).unwrap_or(element);
    let tokens = data_element.text().unwrap_or_default().split_whitespace();
    tokens.map(|token| token.parse().with_context(|| format!("`{token}` in `{field_name}` is not a number"))).collect()
}

fn build_intrinsics(file: CalibrationFile) -> Result<CameraIntrinsics> {
    check_distortion_model(&file)?;
    let &[fx, _, cx, _, fy, cy, _, _, _] = file.camera_matrix.data.as_slice() else {
        bail!("camera_matrix has {} elements, expected 9 (3 by 3)", file.camera_matrix.data.len());
    };
    let coefficients = &file.distortion_coefficients.data;
    ensure!(
        coefficients.iter().skip(SUPPORTED_COEFFICIENT_COUNT).all(|&coefficient| coefficient == 0.0),
        "distortion_coefficients {coefficients:?} has nonzero prism or tilt terms after the first \
         {SUPPORTED_COEFFICIENT_COUNT}; calibrate without them"
    );
    let image_size = Vector2::new(file.image_width, file.image_height);
    // OpenCV's origin is the centre of the first pixel, not its top left corner.
    let principal_point = Vector2::new(cx, cy).add_scalar(0.5);
    let intrinsics = CameraIntrinsics {
        focal_length_normalized: Vector2::new(fx, fy) / image_size.x,
        principal_point_offset: (principal_point - image_size / 2.0) / image_size.x,
        distortion: std::array::from_fn(|index| coefficients.get(index).copied().unwrap_or(0.0)),
    };
    ensure!(
        intrinsics.focal_length_normalized.iter().all(|focal_length| FOCAL_LENGTH_RANGE.contains(focal_length))
            && intrinsics.principal_point_offset.norm() < MAX_PRINCIPAL_POINT_OFFSET,
        "camera_matrix (fx={fx}, fy={fy}, cx={cx}, cy={cy}) is implausible for an image of {} by {}: expected focal \
         lengths of {FOCAL_LENGTH_RANGE:?} image widths and a principal point within {MAX_PRINCIPAL_POINT_OFFSET} \
         image widths of the centre; check image_width and image_height",
        image_size.x,
        image_size.y
    );
    ensure!(
        intrinsics.distortion.iter().all(|coefficient| coefficient.is_finite()),
        "distortion_coefficients is {coefficients:?}, expected finite numbers"
    );
    Ok(intrinsics)
}

fn check_distortion_model(file: &CalibrationFile) -> Result<()> {
    const ADVICE: &str = "the fisheye model is not supported, so calibrate with the standard pinhole model";
    ensure!(file.fisheye_model == 0, "fisheye_model is {}, expected 0; {ADVICE}", file.fisheye_model);
    if let Some(model) = file.distortion_model.as_deref() {
        ensure!(
            SUPPORTED_DISTORTION_MODELS.contains(&model),
            "distortion_model is {model:?}, expected one of {SUPPORTED_DISTORTION_MODELS:?}; {ADVICE}"
        );
    }
    Ok(())
}

//! Converts and validates an incoming `Observation`. Reports index and compute with the result.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use nalgebra::Vector3;
use uuid::Uuid;

use super::covariance::decode_covariance;
use super::decode::{
    NON_NEGATIVE_RANGE, POSITION_ERROR_RANGE_M, decode_bounded_list, decode_capture_time, decode_count, decode_point,
    decode_uuid, validate_inspection_name, validate_name, validate_range,
};
use super::enums::ProtoEnum;
use super::wire::{self, observation};
use crate::types::{
    DefectObservation, Landmark, ObservationRecord, PositionEstimate, RecordDetail, StringOffset, Submap, Tower,
};

/// Above the number of simultaneous tracks.
const MAX_LIST_ITEMS: usize = 2048;
/// In string lengths. It is far beyond the string, but keeps the square of a component finite.
const STRING_OFFSET_RANGE: RangeInclusive<f32> = -1e6..=1e6;

pub fn decode_observation(message: wire::Observation) -> Result<ObservationRecord> {
    let landmarks = decode_list("landmarks", message.landmarks, decode_landmark)?;
    let defect_ids = message.defects.iter().map(|defect| defect.finding.clone()).collect();
    let mut finding_ids = decode_list("defects", defect_ids, |id| decode_uuid("finding", id))?;
    finding_ids.extend(decode_list("other_findings", message.other_findings, |id| decode_uuid("other_findings", id))?);
    let observations =
        decode_list("defects", message.defects, |defect| decode_defect(defect, landmarks.len(), &finding_ids))?;
    let submap = Submap {
        date: decode_date(message.date)?,
        gnss_bias_sigma_m: decode_vector("gnss_bias_sigma_m", &message.gnss_bias_sigma_m, POSITION_ERROR_RANGE_M)?
            .cast(),
        landmarks,
        observations,
    };
    Ok(ObservationRecord {
        id: decode_uuid("id", message.id)?,
        revision: message.revision,
        inspection: validate_inspection_name(message.inspection)?,
        captured_at: message.captured_at.map(decode_capture_time).transpose()?,
        camera_position: message.camera_position.map(decode_point).transpose()?,
        has_orientation: message.has_orientation,
        visited_towers: decode_list("visited_towers", message.visited_towers, decode_tower)?,
        other_towers: decode_list("other_towers", message.other_towers, decode_tower)?,
        strings_per_tower: decode_count(message.strings_per_tower),
        submap,
        unlocated_strings: decode_list("unlocated_strings", message.unlocated_strings, ProtoEnum::from_proto)?,
        detail: RecordDetail::from_proto(message.detail)?,
        // The remaining fields are not transmitted.
        source: None,
        frame: None,
    })
}

fn decode_date(number: u32) -> Result<Option<Date>> {
    if number == 0 {
        return Ok(None);
    }
    let (month, day) = ((number / 100 % 100) as i8, (number % 100) as i8);
    let date = i16::try_from(number / 10_000).ok().and_then(|year| Date::new(year, month, day).ok());
    date.map(Some).with_context(|| format!("invalid value {number} for date: expected YYYYMMDD or 0"))
}

fn decode_tower(tower: observation::Tower) -> Result<Tower> {
    let position = decode_point(tower.position.context("Tower.position is missing")?)?;
    Ok(Tower {
        string_count: decode_count(tower.string_count),
        line: tower.line.map(|line| validate_name("Tower.line", line)).transpose()?,
        ..Tower::new(validate_name("Tower.name", tower.name)?, position)
    })
}

fn decode_landmark(landmark: observation::Landmark) -> Result<Landmark> {
    let view_sectors = landmark.view_sectors;
    Ok(Landmark {
        position: decode_estimate(landmark.position.context("Landmark.position is missing")?)?,
        view_sectors: u8::try_from(view_sectors)
            .ok()
            .with_context(|| format!("invalid value {view_sectors} for view_sectors: expected at most 255"))?,
        incomplete_reason: ProtoEnum::from_proto(landmark.shortfall)?,
    })
}

fn decode_estimate(estimate: observation::Estimate) -> Result<PositionEstimate> {
    Ok(PositionEstimate {
        point: decode_point(estimate.point.context("Estimate.point is missing")?)?,
        covariance: decode_covariance(&estimate.cholesky_factor_mm)?,
    })
}

/// `finding_ids` is the list that `covisible_indices` refers to.
fn decode_defect(
    defect: observation::Defect,
    landmark_count: usize,
    finding_ids: &[Uuid],
) -> Result<DefectObservation> {
    let probability_count = defect.landmark_probabilities.len();
    ensure!(
        [0, landmark_count].contains(&probability_count),
        "landmark_probabilities has {probability_count} items, expected 0 or {landmark_count}, one for each landmark"
    );
    let get_finding_id = |index: u32| {
        finding_ids.get(index as usize).copied().with_context(|| {
            format!("invalid value {index} in covisible_indices: expected less than {}", finding_ids.len())
        })
    };
    Ok(DefectObservation {
        finding_id: decode_uuid("finding", defect.finding)?,
        position: defect.position.map(decode_estimate).transpose()?,
        track_id: defect.track,
        landmark_probabilities: decode_list("landmark_probabilities", defect.landmark_probabilities, |value| {
            validate_range("landmark_probabilities", value, 0.0..=1.0)
        })?,
        string_offset: defect.string_offset.map(decode_string_offset).transpose()?,
        covisible_findings: decode_list("covisible_indices", defect.covisible_indices, get_finding_id)?,
    })
}

fn decode_string_offset(string_offset: observation::StringOffset) -> Result<StringOffset> {
    Ok(StringOffset {
        offset: decode_vector("StringOffset.offset", &string_offset.offset, STRING_OFFSET_RANGE)?,
        extent: validate_range("StringOffset.extent", string_offset.extent, NON_NEGATIVE_RANGE)?,
    })
}

fn decode_vector(field_name: &str, components: &[f32], range: RangeInclusive<f32>) -> Result<Vector3<f32>> {
    ensure!(components.len() == 3, "{field_name} has {} items, expected 3", components.len());
    for &component in components {
        validate_range(field_name, component, range.clone())?;
    }
    Ok(Vector3::from_column_slice(components))
}

fn decode_list<Proto, Decoded>(
    field_name: &str,
    items: Vec<Proto>,
    decode_item: impl Fn(Proto) -> Result<Decoded>,
) -> Result<Vec<Decoded>> {
    decode_bounded_list(field_name, items, MAX_LIST_ITEMS, decode_item)
}

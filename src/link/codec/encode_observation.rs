//! Converts an `ObservationRecord` to protobuf.

use std::collections::HashMap;

use jiff::civil::Date;
use uuid::Uuid;

use super::covariance::encode_covariance;
use super::encode::{encode_capture_time, encode_point};
use super::enums::ProtoEnum;
use super::wire::{self, observation};
use crate::types::{DefectObservation, Landmark, ObservationRecord, PositionEstimate, StringOffset, Tower};

pub fn encode_observation(record: ObservationRecord) -> wire::Observation {
    let submap = record.submap;
    let (defects, other_findings) = encode_defects(&submap.observations);
    wire::Observation {
        id: record.id.into(),
        revision: record.revision,
        inspection: record.inspection,
        captured_at: record.captured_at.and_then(encode_capture_time),
        date: submap.date.map_or(0, encode_date),
        camera_position: record.camera_position.map(encode_point),
        has_orientation: record.has_orientation,
        visited_towers: record.visited_towers.into_iter().map(encode_tower).collect(),
        other_towers: record.other_towers.into_iter().map(encode_tower).collect(),
        strings_per_tower: record.strings_per_tower.unwrap_or(0),
        gnss_bias_sigma_m: submap.gnss_bias_sigma_m.iter().map(|&sigma_m| sigma_m as f32).collect(),
        landmarks: submap.landmarks.iter().map(encode_landmark).collect(),
        defects,
        unlocated_strings: record.unlocated_strings.into_iter().map(ProtoEnum::to_proto).collect(),
        detail: record.detail.to_proto(),
        other_findings,
    }
}

/// YYYYMMDD. A negative year gives 0, which stands for an unknown date.
fn encode_date(date: Date) -> u32 {
    let number = i32::from(date.year()) * 10_000 + i32::from(date.month()) * 100 + i32::from(date.day());
    number.try_into().unwrap_or(0)
}

fn encode_tower(tower: Tower) -> observation::Tower {
    observation::Tower {
        name: tower.name,
        position: Some(encode_point(tower.position)),
        string_count: tower.string_count.unwrap_or(0),
        line: tower.line,
    }
}

fn encode_landmark(landmark: &Landmark) -> observation::Landmark {
    observation::Landmark {
        position: Some(encode_estimate(landmark.position)),
        view_sectors: landmark.view_sectors.into(),
        shortfall: landmark.incomplete_reason.to_proto(),
    }
}

fn encode_estimate(PositionEstimate { point, covariance }: PositionEstimate) -> observation::Estimate {
    observation::Estimate { point: Some(encode_point(point)), cholesky_factor_mm: encode_covariance(&covariance) }
}

/// Returns the fields `defects` and `other_findings`.
fn encode_defects(defects: &[DefectObservation]) -> (Vec<observation::Defect>, Vec<Vec<u8>>) {
    let mut indices_by_id: HashMap<_, _> = defects.iter().map(|defect| defect.finding_id).zip(0_u32..).collect();
    let mut other_findings = Vec::new();
    let mut get_or_assign_index = |id: &Uuid| {
        *indices_by_id.entry(*id).or_insert_with(|| {
            other_findings.push(Vec::from(*id));
            (defects.len() + other_findings.len() - 1) as u32
        })
    };
    let encode_defect = |defect: &DefectObservation| observation::Defect {
        finding: defect.finding_id.into(),
        position: defect.position.map(encode_estimate),
        track: defect.track_id,
        // A sum of probabilities can exceed 1 by a rounding error.
        landmark_probabilities: defect.landmark_probabilities.iter().map(|value| value.clamp(0.0, 1.0)).collect(),
        string_offset: defect.string_offset.map(encode_string_offset),
        covisible_indices: defect.covisible_findings.iter().map(&mut get_or_assign_index).collect(),
    };
    let encoded_defects = defects.iter().map(encode_defect).collect();
    (encoded_defects, other_findings)
}

fn encode_string_offset(StringOffset { offset, extent }: StringOffset) -> observation::StringOffset {
    observation::StringOffset { offset: offset.as_slice().to_vec(), extent }
}

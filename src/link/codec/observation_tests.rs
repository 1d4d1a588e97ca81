//! Round trips, validation, size and reduction of observations.

use fastrand::Rng;
use nalgebra::{Matrix3, Vector3};
use proptest::prelude::*;
use prost::Message;
use uuid::Uuid;

use super::wire::parcel::Content;
use super::{decode_message, encode_message, encode_within_limit, wire};
use crate::types::{
    DefectObservation, GeoPoint, GroundMessage, IncompleteReason, Landmark, ObservationRecord, PositionEstimate,
    RecordDetail, StringOffset, Submap, Tower,
};

const RADIO_LIMIT_BYTES: usize = 3627;

/// A record of one tower with a listed string count. Every third landmark is poorly observed.
pub fn make_observation(seed: u64, landmark_count: usize, defect_count: usize) -> ObservationRecord {
    let mut rng = Rng::with_seed(seed);
    let make_point = |rng: &mut Rng| GeoPoint {
        altitude_msl_m: Some(500.0 + rng.f32()),
        height_above_home_m: Some(20.0 + rng.f32()),
        ..GeoPoint::from_e7(-352_500_000 + rng.i32(0..900), 1_491_250_000 + rng.i32(0..900))
    };
    let make_estimate = |rng: &mut Rng| {
        let factor = Matrix3::from_fn(|_, _| rng.f64() - 0.5);
        PositionEstimate { point: make_point(rng), covariance: factor * factor.transpose() }
    };
    let make_landmark = |index: usize| Landmark {
        position: make_estimate(&mut rng),
        view_sectors: rng.u8(..),
        incomplete_reason: (index % 3 == 2).then_some(IncompleteReason::Blurred),
    };
    let landmarks = (0..landmark_count).map(make_landmark).collect();
    let make_defect = |index: usize| DefectObservation {
        finding_id: Uuid::from_u128(index as u128),
        position: Some(make_estimate(&mut rng)),
        track_id: Some(rng.u64(..1000)),
        landmark_probabilities: (0..landmark_count).map(|_| rng.f32()).collect(),
        string_offset: Some(StringOffset { offset: Vector3::new(rng.f32(), 0.0, -rng.f32()), extent: rng.f32() }),
        // Some are findings of other observations.
        covisible_findings: (0..index.min(3)).map(|_| Uuid::from_u128(rng.u128(..2 * defect_count as u128))).collect(),
    };
    let observations = (0..defect_count).map(make_defect).collect();
    let date = Some(jiff::civil::date(2027, 1, 15));
    let submap = Submap { date, gnss_bias_sigma_m: Vector3::new(1.5, 1.5, 2.5), landmarks, observations };
    let tower = Tower::new("L4-17", GeoPoint::from_e7(-352_500_000, 1_491_250_000));
    ObservationRecord {
        captured_at: Some("2027-01-15T09:30:00.25+05:45".parse().unwrap()),
        camera_position: Some(make_point(&mut rng)),
        visited_towers: vec![Tower { string_count: Some(6), line: Some("L4".into()), ..tower }],
        ..ObservationRecord::from_submap(Uuid::from_u128(seed.into()), submap, RecordDetail::Complete)
    }
}

fn encode_record(record: &ObservationRecord) -> wire::Parcel {
    encode_message(GroundMessage::Observation(record.clone().into()))
}

fn decode_record(parcel: wire::Parcel) -> ObservationRecord {
    let GroundMessage::Observation(record) = decode_message(parcel).unwrap() else { panic!("expected an observation") };
    *record
}

fn transmit_by_radio(record: &ObservationRecord) -> Option<ObservationRecord> {
    let bytes = encode_within_limit(GroundMessage::Observation(record.clone().into()), RADIO_LIMIT_BYTES)?;
    assert!(bytes.len() <= RADIO_LIMIT_BYTES);
    Some(decode_record(wire::Parcel::decode(&bytes[..]).unwrap()))
}

/// Replaces each covariance with zeros, and returns the original ones.
fn take_covariances(record: &mut ObservationRecord) -> Vec<Matrix3<f64>> {
    let landmark_estimates = record.submap.landmarks.iter_mut().map(|landmark| &mut landmark.position);
    let defect_estimates = record.submap.observations.iter_mut().filter_map(|defect| defect.position.as_mut());
    let estimates = landmark_estimates.chain(defect_estimates);
    estimates.map(|estimate| std::mem::replace(&mut estimate.covariance, Matrix3::zeros())).collect()
}

proptest! {
    #![proptest_config(crate::proptest_config())]

    #[test]
    fn observation_round_trips_except_for_rounded_covariances(
        seed in any::<u64>(),
        landmark_count in 0..20_usize,
        defect_count in 0..8_usize,
        strings_per_tower in prop::option::of(1..200_u32),
        has_orientation in any::<bool>(),
    ) {
        let mut record = ObservationRecord {
            strings_per_tower,
            has_orientation,
            other_towers: vec![Tower::new("Süd 2", GeoPoint::from_e7(1, -1))],
            unlocated_strings: vec![None, Some(IncompleteReason::Dark)],
            ..make_observation(seed, landmark_count, defect_count)
        };
        let mut decoded = decode_record(encode_record(&record));
        for (original, rounded) in take_covariances(&mut record).into_iter().zip(take_covariances(&mut decoded)) {
            prop_assert!(rounded.cholesky().is_some());
            prop_assert!((original - rounded).amax() < 0.003);
        }
        prop_assert_eq!(decoded, ObservationRecord { detail: RecordDetail::Transmitted, ..record });
    }
}

#[test]
fn tower_with_six_strings_and_one_defect_takes_at_most_500_bytes() {
    let byte_count = encode_record(&make_observation(1, 6, 1)).encoded_len();
    assert!(byte_count <= 500, "{byte_count}");
}

#[test]
fn large_observation_is_reduced_and_keeps_every_finding_id() {
    for (landmark_count, defect_count, expected_detail, expected_landmark_count) in [
        (24, 4, RecordDetail::Transmitted, 24),
        (48, 20, RecordDetail::Reduced, 48),
        (90, 20, RecordDetail::Reduced, 60),
    ] {
        let record = make_observation(1, landmark_count, defect_count);
        let received = transmit_by_radio(&record).unwrap();
        assert_eq!((received.detail, received.submap.landmarks.len()), (expected_detail, expected_landmark_count));
        assert!(received.iter_finding_ids().eq(record.iter_finding_ids()));
    }
}

#[test]
fn poor_landmarks_are_not_omitted_without_a_listed_string_count() {
    let mut record = make_observation(1, 90, 20);
    record.visited_towers[0].string_count = None;
    assert_eq!(transmit_by_radio(&record), None);
    record.visited_towers.clear();
    assert_eq!(transmit_by_radio(&record), None);
}

#[test]
fn invalid_observation_is_rejected_with_the_field_name() {
    fn get_estimate(message: &mut wire::Observation) -> &mut wire::observation::Estimate {
        message.landmarks[0].position.as_mut().unwrap()
    }
    type Corruption = fn(&mut wire::Observation);
    let cases: [(&str, Corruption); 16] = [
        ("UUID in id", |message| message.id.clear()),
        ("for inspection", |message| message.inspection.clear()),
        ("for date", |message| message.date = 20_270_230),
        ("utc_offset_s", |message| message.captured_at.as_mut().unwrap().utc_offset_s = Some(i32::MIN)),
        ("local_ms", |message| message.captured_at.as_mut().unwrap().local_ms = i64::MAX),
        ("gnss_bias_sigma_m has 0", |message| message.gnss_bias_sigma_m.clear()),
        ("NaN for gnss_bias_sigma_m", |message| message.gnss_bias_sigma_m[1] = f32::NAN),
        ("Tower.position", |message| message.visited_towers[0].position = None),
        ("landmarks has 2049", |message| message.landmarks = vec![message.landmarks[0].clone(); 2049]),
        ("view_sectors", |message| message.landmarks[0].view_sectors = 256),
        ("invalid position", |message| get_estimate(message).point.as_mut().unwrap().latitude_e7 = i32::MAX),
        ("0 in cholesky_factor_mm", |message| get_estimate(message).cholesky_factor_mm[2] = 0),
        ("landmark_probabilities has 7", |message| message.defects[0].landmark_probabilities.push(0.0)),
        ("2 for landmark_probabilities", |message| message.defects[0].landmark_probabilities[0] = 2.0),
        ("1 in covisible_indices", |message| message.defects[0].covisible_indices.push(1)),
        ("StringOffset.extent", |message| message.defects[0].string_offset.as_mut().unwrap().extent = f32::INFINITY),
    ];
    for (expected_error, corrupt_message) in cases {
        let mut parcel = encode_record(&make_observation(1, 6, 1));
        let Some(Content::Observation(message)) = &mut parcel.content else { panic!("expected an observation") };
        corrupt_message(message);
        let error = format!("{:#}", decode_message(parcel).unwrap_err());
        assert!(error.contains(expected_error), "{error}");
    }
}

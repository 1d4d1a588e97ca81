//! Round trips and validation of protobuf messages.

use uuid::Uuid;

use super::{decode_message, encode_message, wire};
use crate::types::{
    EvidenceImage, EvidenceKind, Fault, Finding, GroundMessage, IncompleteReason, ProtocolVersion, Status, TowerResult,
    TowerResultRecord, VehiclePosition,
};

#[test]
fn every_message_type_round_trips() {
    let minimal_finding = Finding { utc: None, position: None, line_of_sight: None, ..Finding::example() };
    let full_finding = Finding {
        tower: Some("Süd 2".into()),
        drone: Some(3),
        merged_into: Some(Uuid::from_u128(1)),
        evidence_source_id: Some(Uuid::from_u128(1)),
        possible_duplicates: vec![Uuid::from_u128(2), Uuid::max()],
        captured_at: Some("2027-01-15T09:30:00.25-03:30".parse().unwrap()),
        inspection: Some("Süd 2027".into()),
        tower_position: Some(TowerResult::example().position),
        view_quality: 41.5,
        ..Finding::example()
    };
    let position = Some(VehiclePosition { point: TowerResult::example().position, heading_deg: Some(90.0) });
    for message in [
        GroundMessage::Finding(minimal_finding.into()),
        GroundMessage::Finding(full_finding.into()),
        GroundMessage::TowerResult(TowerResultRecord { id: -5, revision: 2, result: TowerResult::example() }),
        GroundMessage::EvidenceImage(EvidenceImage::example(EvidenceKind::Crop), b"\xff\xd8\xff\xd9".into()),
        GroundMessage::Status(Status { system_id: 7, faults: vec![Fault::Frozen], position, ..Status::default() }),
        GroundMessage::Status(Status {
            faults: vec![Fault::Frozen],
            unknown_fault_codes: vec![99],
            protocol_version: ProtocolVersion(2),
            ..Status::default()
        }),
    ] {
        assert_eq!(decode_message(encode_message(message.clone())).unwrap(), message);
    }
}

#[test]
fn invalid_messages_are_rejected() {
    let nan_score = Finding { score: f32::NAN, ..Finding::example() };
    let mut nan_altitude = Finding::example();
    nan_altitude.position.as_mut().unwrap().point.altitude_msl_m = Some(f32::NAN);
    let long_class_name = Finding { class: "x".repeat(201), ..Finding::example() };
    for message in [
        GroundMessage::Finding(nan_score.into()),
        GroundMessage::Finding(nan_altitude.into()),
        GroundMessage::Finding(long_class_name.into()),
        GroundMessage::EvidenceImage(EvidenceImage::example(EvidenceKind::Crop), b"<script>".into()),
    ] {
        assert!(decode_message(encode_message(message)).is_err());
    }
    assert!(decode_message(wire::Parcel::default()).is_err());
}

#[test]
fn unknown_string_count_is_sent_as_a_shortfall_of_version_0_too() {
    let result = TowerResult {
        incomplete_reason: Some(IncompleteReason::UnknownStringCount),
        strings_expected: None,
        has_observations: true,
        ..TowerResult::example()
    };
    let message = GroundMessage::TowerResult(TowerResultRecord { id: 1, revision: 1, result });
    let parcel = encode_message(message.clone());
    let Some(wire::parcel::Content::Verdict(verdict)) = &parcel.content else { panic!("expected a verdict") };
    assert_eq!(verdict.shortfall(), wire::tower_verdict::Shortfall::FewStrings);
    assert_eq!(decode_message(parcel).unwrap(), message);
}

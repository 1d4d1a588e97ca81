//! Converts outgoing messages to protobuf.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::encode_observation::encode_observation;
use super::enums::ProtoEnum;
use super::wire;
use super::wire::parcel::Content;
use crate::types::{
    BoundingBox, CaptureTime, CropLabels, EvidenceImage, Fault, Finding, GeoPoint, GroundMessage, IncompleteReason,
    LineOfSight, Position, Status, TowerResultRecord, VehiclePosition,
};

pub fn encode_message(message: GroundMessage) -> wire::Parcel {
    let content = match message {
        GroundMessage::Finding(finding) => Content::Report(encode_finding(*finding)),
        GroundMessage::Observation(record) => Content::Observation(encode_observation(*record)),
        GroundMessage::TowerResult(record) => Content::Verdict(encode_tower_result(record)),
        GroundMessage::EvidenceImage(image, jpeg) => Content::Photo(encode_evidence_image(image, jpeg)),
        GroundMessage::Status(status) => Content::Status(encode_status(status)),
    };
    wire::Parcel { content: Some(content) }
}

fn encode_finding(finding: Finding) -> wire::Report {
    wire::Report {
        id: finding.id.into(),
        revision: finding.revision,
        number: finding.number,
        defect_class: finding.class,
        score: finding.score,
        utc_unix_ms: finding.utc.map(Timestamp::as_millisecond),
        position: finding.position.map(encode_position),
        line_of_sight: finding.line_of_sight.map(encode_line_of_sight),
        model: finding.model.0,
        tower: finding.tower,
        merged_into: finding.merged_into.map(Vec::from),
        possible_duplicates: finding.possible_duplicates.into_iter().map(Vec::from).collect(),
        // 0 stands for an unknown system id.
        drone: finding.drone.unwrap_or(0).into(),
        photos_of: finding.evidence_source_id.map(Vec::from),
        view_quality: finding.view_quality,
        captured_at: finding.captured_at.and_then(encode_capture_time),
        inspection: finding.inspection,
        tower_position: finding.tower_position.map(encode_point),
    }
}

/// Returns `None` for a time on the first or last days of the years -9999 to 9999, which has no `Timestamp`.
pub(super) fn encode_capture_time(CaptureTime { local, offset }: CaptureTime) -> Option<wire::CaptureTime> {
    let local_ms = Offset::UTC.to_timestamp(local).ok()?.as_millisecond();
    Some(wire::CaptureTime { local_ms, utc_offset_s: offset.map(Offset::seconds) })
}

pub(super) fn encode_point(point: GeoPoint) -> wire::Point {
    let [latitude_e7, longitude_e7] = point.to_e7();
    let GeoPoint { altitude_msl_m, height_above_home_m, .. } = point;
    wire::Point { latitude_e7, longitude_e7, altitude_msl_m, height_above_home_m }
}

fn encode_position(Position { point, method, error_m }: Position) -> wire::Position {
    let [latitude_e7, longitude_e7] = point.to_e7();
    wire::Position {
        latitude_e7,
        longitude_e7,
        altitude_msl_m: point.altitude_msl_m,
        height_above_home_m: point.height_above_home_m,
        method: method.to_proto(),
        error_m,
    }
}

fn encode_line_of_sight(LineOfSight { bearing_deg, elevation_deg, error_deg }: LineOfSight) -> wire::LineOfSight {
    wire::LineOfSight { bearing_deg, elevation_deg, error_deg }
}

fn encode_tower_result(TowerResultRecord { id, revision, result }: TowerResultRecord) -> wire::TowerVerdict {
    let [latitude_e7, longitude_e7] = result.position.to_e7();
    // A station of protocol version 0 rejects the new value. Without any shortfall, it would pass the tower once its
    // findings are rejected.
    let (shortfall, extended_shortfall) = match result.incomplete_reason {
        reason @ Some(IncompleteReason::UnknownStringCount) => (Some(IncompleteReason::TooFewStrings), reason),
        reason => (reason, None),
    };
    wire::TowerVerdict {
        id,
        revision,
        tower: result.tower,
        latitude_e7,
        longitude_e7,
        verdict: result.status.to_proto(),
        shortfall: shortfall.to_proto(),
        extended_shortfall: extended_shortfall.to_proto(),
        has_observations: result.has_observations,
        strings_seen: result.strings_seen,
        strings_expected: result.strings_expected.unwrap_or(0),
        utc_unix_ms: result.utc.map(Timestamp::as_millisecond),
    }
}

fn encode_evidence_image(image: EvidenceImage, jpeg: Vec<u8>) -> wire::Photo {
    wire::Photo {
        finding: image.finding_id.into(),
        view: image.kind.to_proto(),
        revision: image.revision,
        utc_unix_ms: image.utc.map(Timestamp::as_millisecond),
        jpeg,
        labels: image.labels.map(encode_labels),
    }
}

fn encode_labels(CropLabels { defect, strings, has_other_defects }: CropLabels) -> wire::Labels {
    wire::Labels {
        defect: Some(encode_bbox(defect)),
        strings: strings.into_iter().map(encode_bbox).collect(),
        has_other_defects,
    }
}

fn encode_bbox(BoundingBox { left, top, right, bottom }: BoundingBox) -> wire::Outline {
    wire::Outline { left, top, right, bottom }
}

fn encode_status(status: Status) -> wire::Status {
    wire::Status {
        drone: status.system_id.into(),
        instance: status.instance_id,
        faults: status.faults.into_iter().map(Fault::to_proto).chain(status.unknown_fault_codes).collect(),
        provider: status.provider,
        defects: status.defect_count,
        backlog: status.backlog,
        whereabouts: status.position.map(encode_vehicle_position),
        is_test: status.is_test,
        protocol_version: status.protocol_version.0,
    }
}

fn encode_vehicle_position(VehiclePosition { point, heading_deg }: VehiclePosition) -> wire::Whereabouts {
    let [latitude_e7, longitude_e7] = point.to_e7();
    wire::Whereabouts { latitude_e7, longitude_e7, heading_deg }
}

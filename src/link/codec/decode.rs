//! Converts incoming protobuf messages, and validates every field, because the result is stored and displayed.
//! Errors name the protobuf field.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;
use uuid::Uuid;

use super::decode_observation::decode_observation;
use super::enums::ProtoEnum;
use super::wire;
use super::wire::parcel::Content;
use crate::types::{
    BoundingBox, CaptureTime, CropLabels, EvidenceImage, EvidenceKind, Fault, Finding, GeoPoint, GroundMessage,
    IncompleteReason, LineOfSight, LocalizationMethod, ModelId, Position, ProtocolVersion, Status, TowerResult,
    TowerResultRecord, TowerStatus, VehiclePosition,
};

const MAX_NAME_BYTES: usize = 200;
const MAX_LIST_ITEMS: usize = 64;
const SECONDS_PER_DAY: u32 = 86_400;
const ANGLE_RANGE_DEG: RangeInclusive<f32> = -360.0..=360.0;
pub(super) const POSITION_ERROR_RANGE_M: RangeInclusive<f32> = 0.0..=1e7;
pub(super) const NON_NEGATIVE_RANGE: RangeInclusive<f32> = 0.0..=f32::MAX;
/// The start-of-image marker and the first byte of the next marker.
const JPEG_SIGNATURE: &[u8] = b"\xff\xd8\xff";

pub fn decode_message(message: wire::Parcel) -> Result<GroundMessage> {
    match message.content {
        Some(Content::Report(finding)) => Ok(GroundMessage::Finding(decode_finding(finding)?.into())),
        Some(Content::Observation(record)) => Ok(GroundMessage::Observation(decode_observation(record)?.into())),
        Some(Content::Verdict(result)) => decode_tower_result(result).map(GroundMessage::TowerResult),
        Some(Content::Photo(image)) => decode_evidence_image(image),
        Some(Content::Status(status)) => decode_status(status).map(GroundMessage::Status),
        None => bail!("content is missing, or of a type that this version does not support"),
    }
}

fn decode_finding(report: wire::Report) -> Result<Finding> {
    Ok(Finding {
        id: decode_uuid("id", report.id)?,
        revision: report.revision,
        number: report.number,
        class: validate_name("defect_class", report.defect_class)?,
        score: validate_range("score", report.score, NON_NEGATIVE_RANGE)?,
        utc: report.utc_unix_ms.map(decode_timestamp).transpose()?,
        position: report.position.map(decode_position).transpose()?,
        line_of_sight: report.line_of_sight.map(decode_line_of_sight).transpose()?,
        model: ModelId(report.model),
        tower: report.tower.map(|name| validate_name("tower", name)).transpose()?,
        merged_into: report.merged_into.map(|id| decode_uuid("merged_into", id)).transpose()?,
        possible_duplicates: decode_list("possible_duplicates", report.possible_duplicates, |id| {
            decode_uuid("possible_duplicates", id)
        })?,
        drone: match decode_system_id(report.drone)? {
            0 => None,
            system_id => Some(system_id),
        },
        evidence_source_id: report.photos_of.map(|id| decode_uuid("photos_of", id)).transpose()?,
        view_quality: validate_range("view_quality", report.view_quality, NON_NEGATIVE_RANGE)?,
        captured_at: report.captured_at.map(decode_capture_time).transpose()?,
        inspection: report.inspection.map(validate_inspection_name).transpose()?,
        tower_position: report.tower_position.map(decode_point).transpose()?,
        // The remaining fields are not transmitted.
        source: None,
        frame: None,
        date: None,
        bbox: None,
    })
}

fn decode_position(position: wire::Position) -> Result<Position> {
    let wire::Position { latitude_e7, longitude_e7, altitude_msl_m, height_above_home_m, .. } = position;
    Ok(Position {
        error_m: validate_range("error_m", position.error_m, POSITION_ERROR_RANGE_M)?,
        point: decode_point(wire::Point { latitude_e7, longitude_e7, altitude_msl_m, height_above_home_m })?,
        method: LocalizationMethod::from_proto(position.method)?,
    })
}

pub(super) fn decode_point(point: wire::Point) -> Result<GeoPoint> {
    let wire::Point { latitude_e7, longitude_e7, altitude_msl_m, height_above_home_m } = point;
    validate_point(GeoPoint { altitude_msl_m, height_above_home_m, ..GeoPoint::from_e7(latitude_e7, longitude_e7) })
}

pub(super) fn decode_capture_time(time: wire::CaptureTime) -> Result<CaptureTime> {
    let local = Offset::UTC.to_datetime(decode_unix_ms("captured_at.local_ms", time.local_ms)?);
    let offset = time.utc_offset_s.map(|offset_s| {
        ensure!(
            offset_s.unsigned_abs() < SECONDS_PER_DAY,
            "invalid value {offset_s} for captured_at.utc_offset_s: expected a magnitude below {SECONDS_PER_DAY}"
        );
        Ok(Offset::from_seconds(offset_s)?)
    });
    Ok(CaptureTime { local, offset: offset.transpose()? })
}

fn decode_line_of_sight(line_of_sight: wire::LineOfSight) -> Result<LineOfSight> {
    Ok(LineOfSight {
        bearing_deg: validate_range("bearing_deg", line_of_sight.bearing_deg, ANGLE_RANGE_DEG)?,
        elevation_deg: validate_range("elevation_deg", line_of_sight.elevation_deg, ANGLE_RANGE_DEG)?,
        error_deg: validate_range("error_deg", line_of_sight.error_deg, NON_NEGATIVE_RANGE)?,
    })
}

fn decode_tower_result(message: wire::TowerVerdict) -> Result<TowerResultRecord> {
    let shortfall = Option::<IncompleteReason>::from_proto(message.shortfall)?;
    let result = TowerResult {
        tower: validate_name("tower", message.tower)?,
        position: validate_point(GeoPoint::from_e7(message.latitude_e7, message.longitude_e7))?,
        status: TowerStatus::from_proto(message.verdict)?,
        incomplete_reason: IncompleteReason::from_proto(message.extended_shortfall).ok().or(shortfall),
        strings_seen: message.strings_seen,
        strings_expected: decode_count(message.strings_expected),
        has_observations: message.has_observations,
        utc: message.utc_unix_ms.map(decode_timestamp).transpose()?,
    };
    Ok(TowerResultRecord { id: message.id, revision: message.revision, result })
}

/// 0 stands for an unknown count.
pub(super) fn decode_count(count: u32) -> Option<u32> {
    (count > 0).then_some(count)
}

fn decode_evidence_image(message: wire::Photo) -> Result<GroundMessage> {
    ensure!(message.jpeg.starts_with(JPEG_SIGNATURE), "the field jpeg is not a JPEG: it does not start with FF D8 FF");
    let image = EvidenceImage {
        finding_id: decode_uuid("finding", message.finding)?,
        kind: EvidenceKind::from_proto(message.view)?,
        revision: message.revision,
        utc: message.utc_unix_ms.map(decode_timestamp).transpose()?,
        labels: message.labels.map(decode_labels).transpose()?,
    };
    Ok(GroundMessage::EvidenceImage(image, message.jpeg))
}

fn decode_labels(labels: wire::Labels) -> Result<CropLabels> {
    Ok(CropLabels {
        defect: decode_bbox(labels.defect.context("labels.defect is missing")?)?,
        strings: decode_list("labels.strings", labels.strings, decode_bbox)?,
        has_other_defects: labels.has_other_defects,
    })
}

/// The coordinates are fractions of the image's width and height.
fn decode_bbox(bbox: wire::Outline) -> Result<BoundingBox> {
    let left = validate_range("Outline.left", bbox.left, 0.0..=1.0)?;
    let top = validate_range("Outline.top", bbox.top, 0.0..=1.0)?;
    let right = validate_range("Outline.right", bbox.right, left..=1.0)?;
    let bottom = validate_range("Outline.bottom", bbox.bottom, top..=1.0)?;
    Ok(BoundingBox::new(left, top, right, bottom))
}

fn decode_status(status: wire::Status) -> Result<Status> {
    let fault_codes = decode_list("faults", status.faults, Ok)?;
    Ok(Status {
        system_id: decode_system_id(status.drone)?,
        instance_id: status.instance,
        faults: fault_codes.iter().filter_map(|&code| Fault::from_proto(code).ok()).collect(),
        unknown_fault_codes: fault_codes.into_iter().filter(|&code| Fault::from_proto(code).is_err()).collect(),
        protocol_version: ProtocolVersion(status.protocol_version),
        provider: validate_name("provider", status.provider)?,
        defect_count: status.defects,
        backlog: status.backlog,
        is_test: status.is_test,
        position: status.whereabouts.map(decode_vehicle_position).transpose()?,
    })
}

fn decode_vehicle_position(position: wire::Whereabouts) -> Result<VehiclePosition> {
    let point = validate_point(GeoPoint::from_e7(position.latitude_e7, position.longitude_e7))?;
    if let Some(heading_deg) = position.heading_deg {
        validate_range("heading_deg", heading_deg, ANGLE_RANGE_DEG)?;
    }
    Ok(VehiclePosition { point, heading_deg: position.heading_deg })
}

pub(super) fn decode_uuid(field_name: &str, bytes: Vec<u8>) -> Result<Uuid> {
    Uuid::from_slice(&bytes)
        .ok()
        .with_context(|| format!("invalid UUID in {field_name}: {} bytes, expected 16 bytes", bytes.len()))
}

fn decode_system_id(value: u32) -> Result<u8> {
    u8::try_from(value)
        .ok()
        .with_context(|| format!("invalid value {value} for drone: expected a MAVLink system id of at most 255"))
}

fn decode_list<Proto, Decoded>(
    field_name: &str,
    items: Vec<Proto>,
    decode_item: impl Fn(Proto) -> Result<Decoded>,
) -> Result<Vec<Decoded>> {
    decode_bounded_list(field_name, items, MAX_LIST_ITEMS, decode_item)
}

pub(super) fn decode_bounded_list<Proto, Decoded>(
    field_name: &str,
    items: Vec<Proto>,
    max_item_count: usize,
    decode_item: impl Fn(Proto) -> Result<Decoded>,
) -> Result<Vec<Decoded>> {
    let item_count = items.len();
    ensure!(item_count <= max_item_count, "{field_name} has {item_count} items, over the limit of {max_item_count}");
    items.into_iter().map(decode_item).collect()
}

fn decode_timestamp(unix_ms: i64) -> Result<Timestamp> {
    decode_unix_ms("utc_unix_ms", unix_ms)
}

fn decode_unix_ms(field_name: &str, unix_ms: i64) -> Result<Timestamp> {
    ensure!(unix_ms >= 0, "invalid value {unix_ms} for {field_name}: expected at least 0");
    Timestamp::from_millisecond(unix_ms).with_context(|| format!("invalid value {unix_ms} for {field_name}"))
}

pub(super) fn validate_inspection_name(name: String) -> Result<String> {
    let name = validate_name("inspection", name)?;
    ensure!(
        !name.is_empty() && !name.contains(char::is_control),
        "invalid value {name:?} for inspection: expected a non-empty name without control characters"
    );
    Ok(name)
}

pub(super) fn validate_name(field_name: &str, name: String) -> Result<String> {
    ensure!(name.len() <= MAX_NAME_BYTES, "{field_name} has {} bytes, over the limit of {MAX_NAME_BYTES}", name.len());
    Ok(name)
}

fn validate_point(point: GeoPoint) -> Result<GeoPoint> {
    ensure!(
        point.is_valid(),
        "invalid position: latitude_deg={}, longitude_deg={}, altitude_msl_m={:?}, height_above_home_m={:?}",
        point.latitude_deg,
        point.longitude_deg,
        point.altitude_msl_m,
        point.height_above_home_m
    );
    Ok(point)
}

/// Also rejects NaN, which would make the stored JSON record unreadable.
pub(super) fn validate_range(field_name: &str, value: f32, range: RangeInclusive<f32>) -> Result<f32> {
    ensure!(
        range.contains(&value),
        "invalid value {value} for {field_name}: expected {:?} to {:?}",
        range.start(),
        range.end()
    );
    Ok(value)
}

//! Generates the messages of random flights over a small line, and reviews of them.

use fastrand::Rng;
use jiff::civil::date;
use nalgebra::{Matrix3, Vector3};
use uuid::Uuid;

use super::EMPTY_JPEG;
use crate::report::InspectionReport;
use crate::types::{
    CaptureTime, DefectObservation, EvidenceImage, EvidenceKind, Finding, GeoPoint, GroundMessage, IncompleteReason,
    Landmark, LocalizationMethod, ObservationRecord, Position, PositionEstimate, RecordDetail, ReviewChange,
    ReviewEvent, ReviewStatus, ReviewSubject, StringOffset, Submap, Tower,
};

const STRING_COUNT: usize = 3;

pub struct RandomFlight {
    /// In the order in which the drone produced them.
    pub messages: Vec<GroundMessage>,
    /// Each finding with the index of the tower that it is really on.
    pub true_towers: Vec<(Uuid, usize)>,
}

/// The first two are on parallel lines, and the last has the name of the first.
pub fn make_towers() -> Vec<Tower> {
    let origin = GeoPoint::from_e7(470_000_000, 80_000_000);
    [("1", 0.0), ("B1", 40.0), ("2", 400.0), ("1", 50_000.0)]
        .map(|(name, north_m)| {
            let position = origin.offset_by_ned(Vector3::x() * north_m);
            Tower { string_count: Some(STRING_COUNT as u32), ..Tower::new(name, position) }
        })
        .into()
}

fn draw_id(rng: &mut Rng) -> Uuid {
    Uuid::from_u128(rng.u128(..))
}

pub fn generate_flight(rng: &mut Rng) -> RandomFlight {
    let mut flight = RandomFlight { messages: Vec::new(), true_towers: Vec::new() };
    let day = date(2027, [1, 7][rng.usize(..2)], rng.i8(1..3));
    let has_tower_list = rng.f32() < 0.7;
    let list_error_ned = Vector3::x() * rng.f64() * 4.0;
    for (tower_index, tower) in make_towers().into_iter().enumerate() {
        if rng.f32() < 0.3 {
            continue;
        }
        let captured_at = CaptureTime { local: day.at(8 + tower_index as i8, rng.i8(0..60), 0, 0), offset: None };
        let locate_string = |index: usize| PositionEstimate {
            point: tower.position.offset_by_ned(Vector3::y() * 5.0 * (index as f64 - 1.0)),
            covariance: Matrix3::identity() * 0.01,
        };
        let landmarks = (0..STRING_COUNT).map(|index| Landmark {
            position: locate_string(index),
            view_sectors: 1,
            incomplete_reason: (rng.f32() < 0.1).then_some(IncompleteReason::Blurred),
        });
        let gnss_bias_sigma_m = Vector3::repeat(0.05);
        let mut submap =
            Submap { date: Some(day), gnss_bias_sigma_m, landmarks: landmarks.collect(), observations: Vec::new() };
        let mention = Tower { position: tower.position.offset_by_ned(list_error_ned), ..tower.clone() };

        for _ in 0..[0, 0, 0, 1, 2][rng.usize(..5)] {
            let string_index = rng.usize(..2);
            let error_m = [0.5, 0.5, 25.0][rng.usize(..3)];
            let point = locate_string(string_index).point;
            let position = Position { point, method: LocalizationMethod::Triangulated, error_m };
            let has_tower = has_tower_list && error_m < 1.0;
            let finding = Finding {
                id: draw_id(rng),
                class: ["missing", "missing", "broken"][rng.usize(..3)].into(),
                utc: None,
                captured_at: Some(captured_at),
                position: (has_tower || rng.f32() < 0.8).then_some(position),
                tower: has_tower.then(|| mention.name.clone()),
                tower_position: has_tower.then_some(mention.position),
                ..Finding::example()
            };
            let earlier_id = submap.observations.last().map(|observation| observation.finding_id);
            flight.true_towers.push((finding.id, tower_index));
            flight.add_finding(&finding, earlier_id, rng);
            submap.observations.push(DefectObservation {
                finding_id: finding.id,
                position: Some(locate_string(string_index)),
                track_id: Some(string_index as u64),
                landmark_probabilities: (0..STRING_COUNT).map(|index| f32::from(index == string_index)).collect(),
                string_offset: Some(StringOffset { offset: Vector3::z() * 0.2, extent: 0.1 }),
                covisible_findings: Vec::new(),
            });
        }
        flight.messages.push(GroundMessage::Observation(Box::new(ObservationRecord {
            captured_at: Some(captured_at),
            camera_position: Some(tower.position),
            visited_towers: if has_tower_list { vec![mention] } else { Vec::new() },
            ..ObservationRecord::from_submap(draw_id(rng), submap, RecordDetail::Complete)
        })));
    }
    flight
}

impl RandomFlight {
    /// Adds the finding's revisions and images. The last revision may refer to the finding `earlier_id`.
    fn add_finding(&mut self, finding: &Finding, earlier_id: Option<Uuid>, rng: &mut Rng) {
        self.messages.push(GroundMessage::Finding(Box::new(finding.clone())));
        for revision in 1..rng.u32(1..4) {
            let image =
                EvidenceImage { finding_id: finding.id, revision, ..EvidenceImage::example(EvidenceKind::Crop) };
            self.messages.push(GroundMessage::EvidenceImage(image, EMPTY_JPEG.into()));
        }
        let is_merged = rng.bool();
        self.messages.push(GroundMessage::Finding(Box::new(Finding {
            revision: 2,
            merged_into: earlier_id.filter(|_| is_merged),
            possible_duplicates: earlier_id.filter(|_| !is_merged).into_iter().collect(),
            ..finding.clone()
        })));
    }
}

/// The events of a person who was shown `report`.
pub fn generate_reviews(report: &InspectionReport, rng: &mut Rng) -> Vec<ReviewEvent> {
    let mut events = Vec::new();
    for summary in &report.findings {
        let change = match rng.u8(..12) {
            0..=3 => ReviewChange::Review(Some(ReviewStatus::Rejected)),
            4 => ReviewChange::Review(Some(ReviewStatus::Confirmed)),
            5 => ReviewChange::Review(None),
            6 => ReviewChange::Repaired(true),
            7 => ReviewChange::Note(format!("note {}.", rng.u32(..))),
            8 => ReviewChange::Detached(summary.detach_events.is_empty()),
            _ => continue,
        };
        let member_id = summary.members[rng.usize(..summary.members.len())].finding.id;
        let mut event = summary.create_event(change, draw_id(rng));
        if event.change == ReviewChange::Detached(true) {
            event.subject = ReviewSubject::Finding(member_id);
        }
        events.push(event);
    }
    events
}

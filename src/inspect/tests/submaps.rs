//! Tests of deduplication and tower results over complete passes, with exact boxes and a known GNSS bias.

use jiff::Timestamp;
use nalgebra::Vector3;
use proptest::prelude::*;

use super::*;
use crate::inspect::findings::aggregator::FindingAggregator;
use crate::inspect::findings::defect_tracker::{DefectTracker, ParentString, TrackedDetection};
use crate::report::{InspectionReport, ReportIndex, ReportOptions};

const STRING_CLASS: usize = 0;
const DEFECT_CLASS: usize = 2;
/// The tower has six strings. Strings 0 to 2 are the near circuit, from top to bottom, and 3 to 5 the far circuit.
const STRING_INDICES: std::ops::Range<usize> = 0..6;
const PHASE_COUNT: usize = 3;
/// The vertical distance between the strings of one circuit.
const PHASE_SPACING_M: f64 = 3.0;
/// The circuits' distances east of the flight path.
const NEAR_RANGE_M: f64 = 16.0;
const FAR_RANGE_M: f64 = 22.0;
const STRING_WIDTH_M: f64 = 0.27;
const STRING_LENGTH_M: f64 = 2.0;
const DEFECT_HEIGHT_M: f64 = 0.2;
/// In image widths. It is long enough for the strings to reach the minimum thickness.
const FOCAL_LENGTH_NORMALIZED: f64 = 0.9;
const FRAME_RATE_HZ: f64 = 10.0;
const DISTANCE_PER_FRAME_M: f64 = 0.3;

/// A northward pass at 3 m/s, with the camera facing east.
#[derive(Clone)]
struct FlightPass {
    /// The indices of the strings that are detected.
    visible_strings: Vec<usize>,
    /// For each defect, its string's index and its distance in metres below that string's centre.
    defects: Vec<(usize, f64)>,
    /// North, east and down.
    gnss_bias_m: Vector3<f64>,
    /// The number of days since a fixed date.
    day: i64,
    blur: f32,
    /// The detection score of string 5.
    last_string_score: f32,
    defect_score: f32,
    source_id: Option<Uuid>,
    frame_count: u32,
    /// The frames from this index on are blank.
    first_blank_frame: u32,
}

impl FlightPass {
    fn with_defects(defects: &[(usize, f64)]) -> Self {
        Self {
            visible_strings: STRING_INDICES.collect(),
            defects: defects.to_vec(),
            gnss_bias_m: Vector3::zeros(),
            day: 0,
            blur: 1.5,
            last_string_score: 0.9,
            defect_score: 0.9,
            source_id: None,
            frame_count: 250,
            first_blank_frame: u32::MAX,
        }
    }

    fn without_defects() -> Self {
        Self::with_defects(&[])
    }

    fn create_frame(&self, frame_index: u32) -> Observation {
        let north_m = f64::from(frame_index) * DISTANCE_PER_FRAME_M - 15.0;
        let detections = self.create_detections(north_m);
        let quality = ImageQuality { blur: self.blur, brightness: 200, contrast: 90 };
        Observation {
            pose: CameraPose {
                utc: Timestamp::from_second(1_800_000_000 + self.day * 86_400).ok(),
                ..create_east_facing_pose(Vector3::x() * north_m + self.gnss_bias_m)
            },
            index: frame_index.into(),
            source_id: self.source_id,
            is_blank: frame_index >= self.first_blank_frame,
            image_qualities: (0..detections.len()).map(|index| (index, quality)).collect(),
            ..create_observation(f64::from(frame_index) / FRAME_RATE_HZ, CameraMotion::Unknown, &detections)
        }
    }

    /// The detections of a camera that is `north_m` north of the tower.
    fn create_detections(&self, north_m: f64) -> Vec<Detection> {
        let project_on_string = |string_index: usize, down_m: f64, height_m: f64| {
            let range_m = if string_index < PHASE_COUNT { NEAR_RANGE_M } else { FAR_RANGE_M };
            let px_per_m = FOCAL_LENGTH_NORMALIZED * f64::from(FRAME_SIZE.width) / range_m;
            let string_down_m = ((string_index % PHASE_COUNT) as f64 - 1.0) * PHASE_SPACING_M;
            project_box(north_m, down_m + string_down_m, height_m, px_per_m)
        };
        let strings = self.visible_strings.iter().map(|&string_index| Detection {
            class: STRING_CLASS,
            score: if string_index == 5 { self.last_string_score } else { 0.9 },
            bbox: project_on_string(string_index, 0.0, STRING_LENGTH_M),
        });
        let defects = self.defects.iter().map(|&(string_index, down_m)| Detection {
            class: DEFECT_CLASS,
            score: self.defect_score,
            bbox: project_on_string(string_index, down_m, DEFECT_HEIGHT_M),
        });
        strings.chain(defects).filter(|detection| FRAME_SIZE.to_bbox().contains(detection.bbox.centre())).collect()
    }
}

/// The point of the flight path that is nearest to the tower.
fn get_origin() -> GeoPoint {
    Finding::example().position.unwrap().point
}

fn create_east_facing_pose(offset_from_origin_ned: Vector3<f64>) -> CameraPose {
    CameraPose {
        fix: Some(GnssFix::with_default_sigma(get_origin().offset_by_ned(offset_from_origin_ned))),
        orientation: Some(CameraOrientation::from_euler_deg([0.0, 0.0, 90.0], 0.0)),
        ..CameraPose::default()
    }
}

/// The box of an object as wide as a string, whose centre is `right_m` and `down_m` from the optical axis.
fn project_box(right_m: f64, down_m: f64, height_m: f64, px_per_m: f64) -> BoundingBox {
    let centre = FRAME_SIZE.to_bbox().centre() + (Vector2::new(right_m, down_m) * px_per_m).cast();
    BoundingBox::from_centre_size(centre, (Vector2::new(STRING_WIDTH_M, height_m) * px_per_m).cast())
}

fn create_tower() -> Tower {
    Tower { string_count: Some(6), ..Tower::new("T", get_origin().offset_by_ned(Vector3::y() * 19.0)) }
}

/// The accumulated output of several passes. Each pass runs in a new engine with the history of the earlier ones.
#[derive(Default)]
struct Scenario {
    history: InspectionHistory,
    alert_count: usize,
    departure_count: usize,
    observations: Vec<ObservationRecord>,
    /// The findings whose evidence was captured, once for each capture.
    captured_ids: Vec<Uuid>,
    pass_count: u128,
}

#[derive(Debug, PartialEq)]
struct Counts {
    /// After resolving merges.
    findings: usize,
    /// The findings that have a possible duplicate.
    ambiguous: usize,
    alerts: usize,
}

impl Scenario {
    fn from_passes(passes: &[FlightPass]) -> Self {
        passes.iter().fold(Self::default(), Self::run_pass)
    }

    fn run_pass(mut self, pass: &FlightPass) -> Self {
        let mut engine = self.create_engine();
        self.pass_count += 1;
        for frame_index in 0..pass.frame_count {
            let plan = engine.begin_frame(pass.create_frame(frame_index));
            self.apply_actions(engine.complete_frame(&plan, &[]));
        }
        self.apply_actions(engine.flush());
        self
    }

    fn create_engine(&self) -> InspectionEngine {
        let mut config = create_config(None);
        config.seed = Uuid::from_u128(self.pass_count);
        config.survey_config.intrinsics = Some(CameraIntrinsics::pinhole(FOCAL_LENGTH_NORMALIZED));
        config.detector_info.classes[STRING_CLASS].threshold = 0.2;
        let mut engine = InspectionEngine::new(config);
        engine.add_surroundings(Surroundings { towers: vec![create_tower()], history: self.history.clone() });
        engine
    }

    fn apply_actions(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::SaveFinding { finding, alert } => {
                    self.alert_count += usize::from(alert.is_some());
                    self.history.findings.retain(|stored| stored.id != finding.id);
                    self.history.findings.push(*finding);
                    self.history.findings.sort_by_key(|stored| stored.number);
                }
                Action::SaveObservation(record) => {
                    self.observations.retain(|stored| stored.id != record.id);
                    self.observations.push(*record);
                    self.history.submaps = self.observations.iter().map(|stored| stored.submap.clone()).collect();
                }
                Action::EvaluateTower { is_leaving, .. } => self.departure_count += usize::from(is_leaving),
                Action::CaptureEvidence { finding_id, .. } => self.captured_ids.push(finding_id),
            }
        }
    }

    fn build_report(&self) -> InspectionReport {
        let mut index = ReportIndex::new(ReportOptions { towers: vec![create_tower()], ..ReportOptions::default() });
        index.apply_records(self.history.findings.iter().map(|finding| Record::Finding(finding.clone().into())));
        index.apply_records(self.observations.iter().map(|record| Record::Observation(record.clone().into())));
        index.build_report()
    }

    fn count_findings_and_alerts(&self) -> Counts {
        let findings: Vec<_> = self.build_report().findings.into_iter().map(|summary| summary.finding).collect();
        Counts {
            findings: findings.len(),
            ambiguous: findings.iter().filter(|finding| !finding.possible_duplicates.is_empty()).count(),
            alerts: self.alert_count,
        }
    }

    fn get_tower_result(&self) -> TowerResult {
        self.build_report().towers[0].to_result().expect("the passes did not visit the tower")
    }

    fn get_tower_status(&self) -> (TowerStatus, Option<IncompleteReason>) {
        let result = self.get_tower_result();
        (result.status, result.incomplete_reason)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::proptest_config() })]

    /// The bias may equal the phase spacing, which gives a defect the position of one on the adjacent phase.
    #[test]
    fn second_pass_distinguishes_duplicate_from_neighbours_under_gnss_bias(
        gnss_bias_m in prop::array::uniform3(-3.5..3.5),
        string_index in STRING_INDICES,
        down_m in -0.8..0.2,
    ) {
        let count_after_second_pass = |second_defect| {
            let first = FlightPass::with_defects(&[(string_index, down_m)]);
            let second = FlightPass { gnss_bias_m: gnss_bias_m.into(), ..FlightPass::with_defects(&[second_defect]) };
            Scenario::from_passes(&[first, second]).count_findings_and_alerts()
        };
        let is_bottom_phase = string_index % PHASE_COUNT == PHASE_COUNT - 1;
        let adjacent_index = if is_bottom_phase { string_index - 1 } else { string_index + 1 };
        let one_defect = Counts { findings: 1, ambiguous: 0, alerts: 1 };
        let two_defects = Counts { findings: 2, ambiguous: 0, alerts: 2 };
        prop_assert_eq!(&count_after_second_pass((string_index, down_m)), &one_defect);
        prop_assert_eq!(&count_after_second_pass((string_index, down_m + 0.6)), &two_defects);
        prop_assert_eq!(&count_after_second_pass((adjacent_index, down_m)), &two_defects);
    }
}

#[test]
fn single_string_between_two_phases_marks_both_findings_as_possible_duplicates() {
    let first = FlightPass::with_defects(&[(1, 0.3)]);
    let second =
        FlightPass { visible_strings: vec![1], gnss_bias_m: Vector3::z() * PHASE_SPACING_M / 2.0, ..first.clone() };
    let counts = Scenario::from_passes(&[first, second]).count_findings_and_alerts();
    assert_eq!(counts, Counts { findings: 2, ambiguous: 2, alerts: 2 });
}

#[test]
fn merge_changes_only_the_newer_finding_and_captures_its_evidence() {
    let create_pass = |blur| FlightPass { blur, ..FlightPass::with_defects(&[(1, 0.3)]) };
    for [first_blur, second_blur] in [[2.6, 1.5], [1.5, 2.6]] {
        let scenario = Scenario::from_passes(&[create_pass(first_blur)]);
        let original = scenario.history.findings[0].clone();
        let Scenario { history, captured_ids, .. } = scenario.run_pass(&create_pass(second_blur));
        assert_eq!(history.findings[0], original);
        assert_eq!(history.findings[1].merged_into, Some(original.id));
        assert!(captured_ids.contains(&history.findings[1].id));
    }
}

#[test]
fn finding_is_not_merged_into_one_of_another_class() {
    let pass = FlightPass::with_defects(&[(1, 0.3)]);
    let mut scenario = Scenario::default().run_pass(&pass);
    scenario.history.findings[0].class = "broken".into();
    assert_eq!(scenario.run_pass(&pass).count_findings_and_alerts(), Counts { findings: 2, ambiguous: 0, alerts: 2 });
}

#[test]
fn repeated_replay_changes_no_record_and_alerts_again() {
    let create_pass = |source_number, defects| FlightPass {
        source_id: Some(Uuid::from_u128(source_number)),
        ..FlightPass::with_defects(defects)
    };
    let passes = [create_pass(1, &[(1, 0.3)]), create_pass(2, &[(1, 0.3), (2, -0.5)])];
    let first = Scenario::from_passes(&passes);
    let repeated = passes.iter().fold(Scenario::from_passes(&passes), Scenario::run_pass);
    assert_eq!(repeated.history.findings, first.history.findings);
    assert_eq!(repeated.observations, first.observations);
    assert_eq!(repeated.captured_ids, first.captured_ids);
    assert_eq!([first.alert_count, repeated.alert_count], [2, 4]);
}

#[test]
fn replay_after_an_interruption_gives_the_records_of_an_uninterrupted_one() {
    let pass = FlightPass { source_id: Some(Uuid::max()), ..FlightPass::with_defects(&[(1, 0.3)]) };
    let list_findings = |scenario: &Scenario| -> Vec<_> {
        scenario.history.findings.iter().map(|finding| Finding { revision: 0, ..finding.clone() }).collect()
    };
    let expected = Scenario::default().run_pass(&pass);
    for frame_count in [30, 50, 70] {
        let resumed = Scenario::from_passes(&[FlightPass { frame_count, ..pass.clone() }, pass.clone()]);
        assert_eq!(list_findings(&resumed), list_findings(&expected));
        assert_eq!(resumed.observations, expected.observations);
    }
}

#[test]
fn blank_frames_give_an_empty_record_of_the_visited_tower() {
    let scenario =
        Scenario::from_passes(&[FlightPass { first_blank_frame: 0, ..FlightPass::with_defects(&[(1, 0.3)]) }]);
    let [record] = &scenario.observations[..] else { panic!("{:?}", scenario.observations) };
    assert_eq!(record.visited_towers, [create_tower()]);
    assert!(record.submap.landmarks.is_empty() && scenario.history.findings.is_empty());
    assert_eq!(scenario.departure_count, 1);
}

#[test]
fn strings_seen_accumulates_across_flights() {
    let create_pass = |visible_strings: &[usize]| FlightPass {
        visible_strings: visible_strings.to_vec(),
        gnss_bias_m: Vector3::new(1.0, -1.0, 0.5) * visible_strings[0] as f64,
        ..FlightPass::without_defects()
    };
    let run_first_flight = || Scenario::from_passes(&[create_pass(&[0, 1, 2, 3, 4])]);

    let one_flight = run_first_flight();
    assert_eq!(one_flight.get_tower_status(), (TowerStatus::Incomplete, Some(IncompleteReason::TooFewStrings)));
    assert_eq!(one_flight.get_tower_result().strings_seen, 5);
    assert_eq!(one_flight.departure_count, 1);

    let with_same_strings = run_first_flight().run_pass(&create_pass(&[1, 2, 3, 4]));
    assert_eq!(with_same_strings.get_tower_result().strings_seen, 5);

    let with_new_string = run_first_flight().run_pass(&create_pass(&[1, 0, 2, 3, 5]));
    assert_eq!(with_new_string.get_tower_status(), (TowerStatus::NoDefect, None));
    assert_eq!(with_new_string.get_tower_result().strings_seen, 6);
}

#[test]
fn low_score_track_is_not_counted_in_strings_seen() {
    let count_strings_seen = |last_string_score| {
        let pass = FlightPass { last_string_score, ..FlightPass::without_defects() };
        Scenario::from_passes(&[pass]).get_tower_result().strings_seen
    };
    assert_eq!([0.9, 0.3].map(count_strings_seen), [6, 5]);
}

#[test]
fn coverage_of_an_earlier_inspection_is_ignored() {
    let run_sharp_then_blurred = |day| {
        let blurred = FlightPass { day, blur: 3.5, ..FlightPass::without_defects() };
        Scenario::from_passes(&[FlightPass::without_defects(), blurred])
    };
    assert_eq!(run_sharp_then_blurred(0).get_tower_result().status, TowerStatus::NoDefect);

    let next_day = run_sharp_then_blurred(1);
    assert_eq!(next_day.get_tower_status(), (TowerStatus::Incomplete, Some(IncompleteReason::Blurred)));
    assert_eq!(next_day.get_tower_result().strings_seen, 0);
}

#[test]
fn finding_outside_campaign_window_alerts_again_and_is_linked_by_the_report() {
    let create_pass = |day| FlightPass { day, ..FlightPass::with_defects(&[(0, 0.0)]) };
    let counts = Scenario::from_passes(&[create_pass(0), create_pass(30)]).count_findings_and_alerts();
    assert_eq!(counts, Counts { findings: 1, ambiguous: 0, alerts: 2 });
}

#[test]
fn merged_finding_within_campaign_window_keeps_defect_status() {
    let create_defect_pass = |day| FlightPass { day, ..FlightPass::with_defects(&[(0, 0.0)]) };
    let empty_pass = FlightPass { day: 9, visible_strings: Vec::new(), ..FlightPass::without_defects() };
    let scenario = Scenario::from_passes(&[create_defect_pass(0), create_defect_pass(6), empty_pass]);
    assert_eq!(scenario.get_tower_result().status, TowerStatus::Defect);
}

#[test]
fn persistent_low_score_detection_makes_tower_incomplete() {
    let compute_status = |defect_score| {
        let pass = FlightPass { defect_score, ..FlightPass::with_defects(&[(1, 0.3)]) };
        Scenario::from_passes(&[pass]).get_tower_status()
    };
    assert_eq!(compute_status(0.2), (TowerStatus::NoDefect, None));
    assert_eq!(compute_status(0.4), (TowerStatus::Incomplete, Some(IncompleteReason::TooBrief)));
    assert_eq!(compute_status(0.9), (TowerStatus::Defect, None));
}

#[test]
fn sporadic_high_score_detections_make_only_a_low_score_string_incomplete() {
    let compute_status = |last_string_score, has_detections: bool| {
        let healthy_pass = FlightPass { last_string_score, ..FlightPass::without_defects() };
        let defective_pass = FlightPass { last_string_score, ..FlightPass::with_defects(&[(5, 0.3)]) };
        let mut scenario = Scenario::default();
        let mut engine = scenario.create_engine();
        for frame_index in 0..healthy_pass.frame_count {
            let pass = if has_detections && frame_index % 10 == 5 { &defective_pass } else { &healthy_pass };
            let plan = engine.begin_frame(pass.create_frame(frame_index));
            scenario.apply_actions(engine.complete_frame(&plan, &[]));
        }
        scenario.apply_actions(engine.flush());
        scenario.get_tower_status()
    };
    assert_eq!(compute_status(0.9, true), (TowerStatus::NoDefect, None));
    assert_eq!(compute_status(0.4, false), (TowerStatus::NoDefect, None));
    assert_eq!(compute_status(0.4, true), (TowerStatus::Incomplete, Some(IncompleteReason::TooBrief)));
}

#[test]
fn rays_after_id_switch_do_not_move_finding() {
    // The focal length of `create_config` is 960 px.
    let px_per_m = 960.0 / NEAR_RANGE_M;
    let mut engine = InspectionEngine::new(create_config(None));
    let mut defect_tracker = DefectTracker::default();
    let mut aggregator = FindingAggregator::new(create_config(None));
    let mut actions = Vec::new();
    for frame_index in 0..80 {
        let north_m = f64::from(frame_index) * DISTANCE_PER_FRAME_M - 12.0;
        let string_bbox = project_box(north_m, 0.0, STRING_LENGTH_M, px_per_m);
        let string = Detection { class: STRING_CLASS, score: 0.9, bbox: string_bbox };
        let defect_down_m = if frame_index < 40 { 0.0 } else { 0.6 };
        let defect_bbox = project_box(north_m, defect_down_m, DEFECT_HEIGHT_M, px_per_m);
        let defect = Detection { class: DEFECT_CLASS, score: 0.9, bbox: defect_bbox };
        let plan = engine.begin_frame(Observation {
            pose: create_east_facing_pose(Vector3::x() * north_m),
            ..create_observation(f64::from(frame_index) / FRAME_RATE_HZ, CameraMotion::Unknown, &[string])
        });

        // The tracker only creates track 1. Assigning every detection to that track forces the identity switch.
        if frame_index == 0 {
            defect_tracker.update(&plan, vec![defect], Vec::new());
        }
        let tracked = TrackedDetection {
            track_id: 1,
            detection: defect,
            parent_string: Some(ParentString { track_id: plan.string_tracks[0].id, bbox: string_bbox }),
            is_ambiguous: false,
            confirmed_detection: (frame_index == 2).then_some(defect),
        };
        actions.extend(aggregator.update(&plan, &defect_tracker, &[tracked], &[]));
    }
    actions.extend(aggregator.flush());

    let position = extract_saved_findings(actions).last().unwrap().position.unwrap();
    let error_m = (get_origin().ned_to(&position.point) - Vector3::y() * NEAR_RANGE_M).norm();
    assert!(error_m < 0.05, "error_m={error_m}, expected less than 0.05");
}

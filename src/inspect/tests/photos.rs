//! Tests of the records of photos, and of counting strings across them, with exact boxes and known pose errors.

use nalgebra::Vector3;
use proptest::prelude::*;

use super::*;

/// In image widths.
const FOCAL_LENGTH_NORMALIZED: f64 = 0.9;
const RTK_SIGMA_M: f32 = 0.03;
const STRING_COUNT: usize = 6;

/// A photo of some of the six strings of a tower whose line runs north. Strings 0 to 2 are on its west side.
#[derive(Clone, Debug)]
struct Photo {
    string_indices: Vec<usize>,
    /// The direction in which the camera faces the centre of those strings.
    bearing_deg: f64,
    range_m: f64,
    gnss_sigma_m: f32,
    /// The errors of north, east, down and heading, in standard deviations.
    errors: [f64; 4],
}

fn get_tower_position() -> GeoPoint {
    Finding::example().position.unwrap().point
}

fn get_string_ned(string_index: usize) -> Vector3<f64> {
    Vector3::new(0.0, if string_index < 3 { -4.0 } else { 4.0 }, 4.0 * ((string_index % 3) as f64 - 1.0))
}

impl Photo {
    fn create_close_up(string_index: usize, bearing_deg: f64) -> Self {
        Self {
            string_indices: vec![string_index],
            bearing_deg,
            range_m: 7.0,
            gnss_sigma_m: RTK_SIGMA_M,
            errors: [0.0; 4],
        }
    }

    fn create_frame(&self, source_number: usize) -> Observation {
        let targets: Vec<_> = self.string_indices.iter().map(|&index| get_string_ned(index)).collect();
        let ned_from_camera = CameraOrientation::from_euler_deg([0.0, 0.0, self.bearing_deg], 0.0).ned_from_camera;
        let camera_ned =
            targets.iter().sum::<Vector3<f64>>() / targets.len() as f64 - ned_from_camera * Vector3::x() * self.range_m;
        let project_string = |target: &Vector3<f64>| {
            let in_camera = ned_from_camera.inverse() * (target - camera_ned);
            let px_per_m = FOCAL_LENGTH_NORMALIZED * f64::from(FRAME_SIZE.width) / in_camera.x;
            let centre = FRAME_SIZE.to_bbox().centre() + (in_camera.yz() * px_per_m).cast();
            let bbox = BoundingBox::from_centre_size(centre, (Vector2::new(0.27, 2.0) * px_per_m).cast());
            Detection { class: 0, score: 0.9, bbox }
        };
        let [north, east, down, heading] = self.errors;
        let gnss_error_m = Vector3::new(north, east, down) * f64::from(self.gnss_sigma_m);
        let yaw_deg = self.bearing_deg + heading * f64::from(CameraOrientation::COMPASS_SIGMA_DEG);
        let pose = CameraPose {
            fix: Some(GnssFix {
                point: get_tower_position().offset_by_ned(camera_ned + gnss_error_m),
                horizontal_sigma_m: self.gnss_sigma_m,
                vertical_sigma_m: self.gnss_sigma_m,
            }),
            orientation: Some(CameraOrientation::from_euler_deg([0.0, 0.0, yaw_deg], yaw_deg)),
            zoom: Zoom::FocalLength(FOCAL_LENGTH_NORMALIZED),
            ..CameraPose::default()
        };
        Observation { pose, ..create_still(source_number, &Vec::from_iter(targets.iter().map(project_string))) }
    }
}

/// A sharp photo without a pose.
fn create_still(source_number: usize, detections: &[Detection]) -> Observation {
    let quality = ImageQuality { blur: 1.5, brightness: 200, contrast: 90 };
    Observation {
        index: 0,
        is_still: true,
        source_id: Some(Uuid::from_u128(source_number as u128)),
        image_qualities: (0..detections.len()).map(|index| (index, quality)).collect(),
        ..create_observation(source_number as f64, CameraMotion::SceneCut, detections)
    }
}

fn inspect_frames(frames: impl IntoIterator<Item = Observation>) -> Vec<Action> {
    let mut engine = InspectionEngine::new(create_config(None));
    let mut actions = Vec::new();
    for frame in frames {
        let plan = engine.begin_frame(frame);
        actions.extend(engine.complete_frame(&plan, &[]));
    }
    actions.extend(engine.flush());
    actions
}

fn extract_records(actions: Vec<Action>) -> Vec<ObservationRecord> {
    let get_record = |action| match action {
        Action::SaveObservation(record) => Some(*record),
        _ => None,
    };
    actions.into_iter().filter_map(get_record).collect()
}

fn record_photos(photos: &[Photo]) -> Vec<ObservationRecord> {
    extract_records(inspect_frames(photos.iter().enumerate().map(|(index, photo)| photo.create_frame(index))))
}

fn count_recorded_strings(records: &[ObservationRecord]) -> StringCount {
    let observations: Vec<_> = records
        .iter()
        .map(|record| TowerLandmarks {
            observation_id: record.id,
            submap: &record.submap,
            landmark_indices: (0..record.submap.landmarks.len()).collect(),
        })
        .collect();
    count_strings(&observations)
}

/// Close-ups, and photos of one side's three strings, from any direction and with errors up to 2 standard deviations.
fn generate_photo(string_count: usize) -> impl Strategy<Value = Photo> {
    let gnss_sigma_m = prop::sample::select(vec![RTK_SIGMA_M, GnssFix::DEFAULT_SIGMA_M]);
    (0..string_count, any::<bool>(), 0.0..360.0, gnss_sigma_m, prop::array::uniform4(-2.0..2.0)).prop_map(
        |(string_index, is_close_up, bearing_deg, gnss_sigma_m, errors)| {
            let close_up = Photo { gnss_sigma_m, errors, ..Photo::create_close_up(string_index, bearing_deg) };
            let top_index = string_index / 3 * 3;
            let string_indices = (top_index..top_index + 3).collect();
            if is_close_up { close_up } else { Photo { string_indices, range_m: 18.0, ..close_up } }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..crate::proptest_config() })]

    #[test]
    fn string_count_is_a_monotone_lower_bound_in_any_order(
        photos in prop::collection::vec(generate_photo(STRING_COUNT), 1..12),
        rotation in 0..12_usize,
    ) {
        let mut records = record_photos(&photos);
        prop_assert_eq!(records.len(), photos.len());
        let mut shown_strings = std::collections::BTreeSet::new();
        let mut previous_count = 0;
        for (index, photo) in photos.iter().enumerate() {
            shown_strings.extend(photo.string_indices.iter().copied());
            let count = count_recorded_strings(&records[..=index]).well_seen_count as usize;
            prop_assert!((previous_count.max(photo.string_indices.len())..=shown_strings.len()).contains(&count));
            previous_count = count;
        }
        let expected = count_recorded_strings(&records);
        records.reverse();
        records.rotate_left(rotation % photos.len());
        prop_assert_eq!(count_recorded_strings(&records), expected);
    }

    #[test]
    fn fifty_photos_of_three_strings_count_three(photos in prop::collection::vec(generate_photo(3), 50)) {
        prop_assert_eq!(count_recorded_strings(&record_photos(&photos)).well_seen_count, 3);
    }

    #[test]
    fn one_side_only_depends_on_the_angle_between_views(
        bearing_deg in 0.0..360.0,
        small_angle_deg in 0.0..89.0,
        large_angle_deg in 136.0..224.0,
    ) {
        let is_one_side_only = |angle_deg: f64| {
            let photos = [bearing_deg, bearing_deg + angle_deg].map(|bearing| Photo::create_close_up(0, bearing));
            count_recorded_strings(&record_photos(&photos)).is_one_side_only
        };
        prop_assert!(is_one_side_only(small_angle_deg));
        prop_assert!(!is_one_side_only(large_angle_deg));
    }
}

#[test]
fn six_close_ups_count_six_strings_only_with_rtk() {
    let count_well_seen = |gnss_sigma_m| {
        let create_photo = |index| Photo { gnss_sigma_m, ..Photo::create_close_up(index, 0.0) };
        count_recorded_strings(&record_photos(&Vec::from_iter((0..STRING_COUNT).map(create_photo)))).well_seen_count
    };
    assert_eq!([RTK_SIGMA_M, GnssFix::DEFAULT_SIGMA_M].map(count_well_seen), [6, 1]);
}

#[test]
fn near_threshold_defect_makes_its_string_incomplete() {
    let list_strings = |score| {
        let defect = Detection { score, ..create_defect_detection(500.0, 400.0) };
        let frame = create_still(0, &[create_string_detection(500.0), create_string_detection(900.0), defect]);
        extract_records(inspect_frames([frame])).remove(0).unlocated_strings
    };
    assert_eq!(list_strings(0.2), [None, None]);
    assert_eq!(list_strings(0.45), [Some(IncompleteReason::TooBrief), None]);
}

#[test]
fn parts_of_one_string_count_once() {
    let count_photo_strings = |second_left, second_top, [width, height]: [f32; 2]| {
        let create_part = |left: f32, top: f32| Detection {
            bbox: BoundingBox::new(left, top, left + width, top + height),
            ..create_string_detection(0.0)
        };
        let frame = create_still(0, &[create_part(500.0, 100.0), create_part(second_left, second_top)]);
        extract_records(inspect_frames([frame]))[0].unlocated_strings.len()
    };
    assert_eq!(count_photo_strings(500.0, 400.0, [60.0, 300.0]), 1);
    assert_eq!(count_photo_strings(750.0, 400.0, [250.0, 300.0]), 1);
    assert_eq!(count_photo_strings(600.0, 100.0, [60.0, 300.0]), 2);
}

#[test]
fn photo_without_position_takes_the_directory_tower_and_lists_its_finding() {
    let tower = Tower::new("T7", get_tower_position());
    let frame = Observation {
        directory_tower: Some(tower.clone()),
        ..create_still(0, &[create_string_detection(500.0), create_defect_detection(500.0, 400.0)])
    };
    let actions = inspect_frames([frame]);
    let [Action::SaveFinding { finding, .. }, _, Action::SaveObservation(record), Action::EvaluateTower { .. }] =
        &actions[..]
    else {
        panic!("unexpected actions: {actions:?}")
    };
    assert_eq!(finding.tower_position, Some(tower.position));
    assert_eq!(record.visited_towers, [tower]);
    assert_eq!(Vec::from_iter(record.iter_finding_ids()), [finding.id]);
}

#[test]
fn defects_of_two_photos_are_the_same_only_on_one_string_at_one_offset() {
    let record_defect = |source_number, string_index, bearing_deg, centre_y| {
        let mut frame = Photo::create_close_up(string_index, bearing_deg).create_frame(source_number);
        frame.detections.push(create_defect_detection(960.0, centre_y));
        let actions = inspect_frames([frame]);
        (extract_saved_findings(actions.clone()).last().unwrap(), extract_records(actions).remove(0).submap)
    };
    let (first, first_submap) = record_defect(0, 0, 0.0, 400.0);
    let is_same = |(second, second_submap): (Finding, Submap)| {
        let result = is_same_defect(&first, &[&first_submap], &second, &[&second_submap]);
        assert_eq!(is_same_defect(&second, &[&second_submap], &first, &[&first_submap]), result);
        result
    };
    let (second, second_submap) = record_defect(1, 0, 40.0, 400.0);
    assert!(is_same((second.clone(), second_submap.clone())));
    assert!(!is_same((Finding { class: "broken".into(), ..second }, second_submap)));
    assert!(!is_same(record_defect(1, 0, 40.0, 600.0)));
    assert!(!is_same(record_defect(1, 1, 40.0, 400.0)));
}

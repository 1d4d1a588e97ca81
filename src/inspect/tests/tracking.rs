//! Tests of string tracking, defect confirmation and tile scheduling, on synthetic detections.

use std::collections::{HashMap, VecDeque};

use nalgebra::Vector3;
use proptest::prelude::*;

use super::*;

/// Splits the box of [`create_string_detection`] into three tiles.
const TILING: Tiling = Tiling {
    input_size: Size::new(160, 160),
    trained_thickness_px: 60.0,
    reuses_full_frame_model: false,
    string_aspect: None,
};
/// The x coordinates of the strings in [`collect_tiled_confirmation_frames`].
const STRING_CENTRES_X: [f32; 5] = [200.0, 500.0, 800.0, 1100.0, 1400.0];

fn create_engine(tiling: Option<Tiling>) -> InspectionEngine {
    InspectionEngine::new(create_config(tiling))
}

/// Processes `frame` with no tile detections, and returns the findings that it confirms.
fn process_frame(engine: &mut InspectionEngine, frame: Observation) -> Vec<Finding> {
    let plan = engine.begin_frame(frame);
    extract_new_findings(engine.complete_frame(&plan, &[]))
}

fn extract_new_findings(actions: Vec<Action>) -> Vec<Finding> {
    extract_saved_findings(actions).filter(|finding| finding.revision == 1).collect()
}

/// A frame of a video from a static camera.
fn create_video_frame(frame_index: u32, frame_rate_hz: u32, detections: &[Detection]) -> Observation {
    create_observation(f64::from(frame_index) / f64::from(frame_rate_hz), STATIC_CAMERA, detections)
}

fn get_example_point() -> GeoPoint {
    Finding::example().position.unwrap().point
}

/// The `detections` that the tiles of `plan` would report.
fn select_detections_in_tiles(plan: &FramePlan, detections: &[Detection]) -> Vec<Detection> {
    let is_in_tile =
        |detection: &Detection| plan.tiles.iter().any(|tile| tile.valid_region.contains(detection.bbox.centre()));
    detections.iter().copied().filter(is_in_tile).collect()
}

/// Returns the frame index at which each defect is confirmed. `get_detections` takes a frame index.
fn collect_confirmation_frames(
    frame_rate_hz: u32,
    frame_count: u32,
    get_detections: impl Fn(u32) -> Vec<Detection>,
) -> Vec<u32> {
    let mut engine = create_engine(None);
    let mut confirmation_frames = Vec::new();
    for frame_index in 0..frame_count {
        let frame = create_video_frame(frame_index, frame_rate_hz, &get_detections(frame_index));
        let findings = process_frame(&mut engine, frame);
        confirmation_frames.extend(findings.iter().map(|_| frame_index));
    }
    confirmation_frames
}

/// As [`collect_confirmation_frames`], for five strings of three tiles each, whose defects are detected only in a tile.
fn collect_tiled_confirmation_frames(
    frame_rate_hz: u32,
    frame_count: u32,
    get_defects: impl Fn(u32) -> Vec<Detection>,
) -> Vec<u32> {
    const TILE_LATENCY_FRAMES: usize = 3;
    let mut engine = create_engine(Some(TILING));
    let strings = STRING_CENTRES_X.map(create_string_detection);
    let mut pending_plans = VecDeque::new();
    let mut confirmation_frames = Vec::new();
    for frame_index in 0..frame_count {
        let plan = engine.begin_frame(create_video_frame(frame_index, frame_rate_hz, &strings));
        let expected_tile_count = if frame_rate_hz < 8 && frame_index > 0 { 6 } else { 1 };
        assert_eq!(plan.tiles.len(), expected_tile_count);
        assert_eq!(plan.tiles.len() + plan.unexamined_regions.len(), 15);

        pending_plans.push_back((frame_index, plan));
        if pending_plans.len() > TILE_LATENCY_FRAMES {
            let (completed_index, plan) = pending_plans.pop_front().unwrap();
            let tile_detections = select_detections_in_tiles(&plan, &get_defects(completed_index));
            let findings = extract_new_findings(engine.complete_frame(&plan, &tile_detections));
            confirmation_frames.extend(findings.iter().map(|_| completed_index));
        }
    }
    confirmation_frames
}

#[test]
fn steady_defect_is_confirmed_once_at_any_frame_rate() {
    let string = create_string_detection(500.0);
    let defect = create_defect_detection(500.0, 400.0);
    for (frame_rate_hz, expected_frame) in [(1, 2), (3, 2), (30, 5), (60, 9)] {
        let with_string = collect_confirmation_frames(frame_rate_hz, 300, |_| vec![string, defect]);
        assert_eq!(with_string, [expected_frame]);
        let without_string = collect_confirmation_frames(frame_rate_hz, 300, |_| vec![defect]);
        assert_eq!(without_string, [expected_frame]);
    }
}

#[test]
fn sporadic_and_low_score_detections_are_never_confirmed() {
    let count_confirmations = |is_detected: fn(u32) -> bool, score: f32| {
        let string = create_string_detection(500.0);
        let defect = Detection { score, ..create_defect_detection(500.0, 400.0) };
        let get_detections = |frame_index| if is_detected(frame_index) { vec![string, defect] } else { vec![string] };
        collect_confirmation_frames(30, 600, get_detections).len()
    };
    assert_eq!(count_confirmations(|frame_index| frame_index < 2, 0.9), 0);
    assert_eq!(count_confirmations(|frame_index| frame_index % 10 == 0, 0.9), 0);
    assert_eq!(count_confirmations(|_| true, 0.4), 0);
    assert_eq!(count_confirmations(|frame_index| frame_index % 2 == 0, 0.9), 1);
}

#[test]
fn defect_occluded_for_seconds_on_a_moving_string_is_not_reported_again() {
    let confirmation_frames = collect_confirmation_frames(30, 400, |frame_index| {
        let x = 500.0 + 200.0 * (frame_index as f32 / 60.0).sin();
        let mut detections = vec![create_string_detection(x)];
        let is_occluded = (30..300).contains(&frame_index);
        if !is_occluded {
            detections.push(create_defect_detection(x, 400.0));
        }
        detections
    });
    assert_eq!(confirmation_frames.len(), 1);
}

#[test]
fn adjacent_defects_are_separate_and_overlapping_classes_are_merged() {
    let count_confirmations = |second_defect: Detection| {
        let detections = [create_string_detection(500.0), create_defect_detection(500.0, 400.0), second_defect];
        collect_confirmation_frames(30, 60, |_| detections.to_vec()).len()
    };
    assert_eq!(count_confirmations(create_defect_detection(500.0, 430.0)), 2);
    assert_eq!(count_confirmations(Detection { class: 1, score: 0.6, ..create_defect_detection(502.0, 400.0) }), 1);
}

#[test]
fn still_image_confirms_immediately_and_continues_no_track() {
    let mut engine = create_engine(None);
    let detections = [create_string_detection(500.0), create_defect_detection(500.0, 400.0)];
    let mut count_new_findings = |time_s, motion| {
        let frame = Observation { is_still: true, ..create_observation(time_s, motion, &detections) };
        process_frame(&mut engine, frame).len()
    };
    assert_eq!(count_new_findings(0.0, CameraMotion::SceneCut), 1);
    assert_eq!(count_new_findings(1.0, STATIC_CAMERA), 1);
    assert_eq!(count_new_findings(2.0, CameraMotion::SceneCut), 1);
}

#[test]
fn line_of_sight_follows_the_pixel_and_orientation_jitter_increases_the_errors() {
    let collect_findings = |jitter_sigma_deg| {
        let fix = GnssFix::with_default_sigma(get_example_point());
        let orientation =
            CameraOrientation { jitter_sigma_deg, ..CameraOrientation::from_euler_deg([0.0, 0.0, 90.0], 90.0) };
        let pose = CameraPose { fix: Some(fix), orientation: Some(orientation), ..CameraPose::default() };
        let detections = [
            Detection { bbox: BoundingBox::new(930.0, 700.0, 990.0, 1000.0), ..create_string_detection(0.0) },
            // 45 degrees right of the optical axis, and 20 degrees below it.
            create_defect_detection(1920.0, 540.0),
            create_defect_detection(960.0, 540.0 + 960.0 * 20f32.to_radians().tan()),
        ];
        let frame = Observation { pose, is_still: true, ..create_observation(0.0, STATIC_CAMERA, &detections) };
        process_frame(&mut create_engine(None), frame)
    };
    let low_jitter_findings = collect_findings(0.25);
    let angles_deg: Vec<_> = low_jitter_findings
        .iter()
        .filter_map(|finding| finding.line_of_sight)
        .map(|line_of_sight| (line_of_sight.bearing_deg.round(), line_of_sight.elevation_deg.round()))
        .collect();
    assert_eq!(angles_deg, [(135.0, 0.0), (90.0, -20.0)]);

    let high_jitter_findings = collect_findings(5.0);
    let low_jitter = low_jitter_findings.last().unwrap();
    let high_jitter = high_jitter_findings.last().unwrap();
    assert!(high_jitter.line_of_sight.unwrap().error_deg > low_jitter.line_of_sight.unwrap().error_deg);
    assert!(high_jitter.position.unwrap().error_m > low_jitter.position.unwrap().error_m);
}

#[test]
fn camera_fallback_position_is_from_the_frame_of_each_revision() {
    let mut engine = create_engine(None);
    let mut revision_has_position = Vec::new();
    for frame_index in 0..100u32 {
        // The first fix arrives after the defect is confirmed. The growing box then causes further revisions.
        let camera_point = get_example_point().offset_by_ned(Vector3::x() * f64::from(frame_index));
        let fix = (frame_index >= 10).then_some(GnssFix::with_default_sigma(camera_point));
        let mut defect = create_defect_detection(500.0, 400.0);
        defect.bbox = defect.bbox.padded(frame_index as f32 / 2.0);

        let pose = CameraPose { fix, ..CameraPose::default() };
        let plan = engine.begin_frame(Observation { pose, ..create_video_frame(frame_index, 10, &[defect]) });
        for Finding { position, .. } in extract_saved_findings(engine.complete_frame(&plan, &[])) {
            assert_eq!(position.map(|position| position.point), fix.map(|fix| fix.point));
            revision_has_position.push(position.is_some());
        }
    }
    assert!(matches!(revision_has_position[..], [false, true, true, ..]), "{revision_has_position:?}");
    assert_eq!(extract_saved_findings(engine.flush()).count(), 0);
}

/// A camera that faces north, `east_m` east of the example point.
fn create_north_facing_pose(east_m: f64) -> CameraPose {
    CameraPose {
        fix: Some(GnssFix::with_default_sigma(get_example_point().offset_by_ned(Vector3::y() * east_m))),
        orientation: Some(CameraOrientation::from_euler_deg([0.0; 3], 0.0)),
        ..CameraPose::default()
    }
}

/// Counts the findings of a hover that loses a string and its defect for longer than the string's track lasts.
/// `get_defect_class` takes a frame index.
fn count_findings_across_lost_track(get_defect_class: fn(u32) -> usize) -> usize {
    let mut engine = create_engine(None);
    let mut finding_count = 0;
    for frame_index in 0..170 {
        let defect = Detection { class: get_defect_class(frame_index), ..create_defect_detection(900.0, 400.0) };
        let detections = match frame_index {
            0..10 | 45..60 | 150.. => vec![create_string_detection(900.0), defect],
            10..45 => Vec::new(),
            _ => vec![create_string_detection(900.0)],
        };
        let frame =
            Observation { pose: create_north_facing_pose(0.0), ..create_video_frame(frame_index, 10, &detections) };
        finding_count += process_frame(&mut engine, frame).len();
    }
    finding_count
}

#[test]
fn hovering_camera_reidentifies_a_defect_after_its_string_track_is_lost() {
    assert_eq!(count_findings_across_lost_track(|_| 2), 1);
}

#[test]
fn defect_is_reidentified_as_another_class_only_if_its_class_has_alternated() {
    assert_eq!(count_findings_across_lost_track(|frame_index| if frame_index < 8 { 2 } else { 1 }), 1);
    assert_eq!(count_findings_across_lost_track(|frame_index| if frame_index < 10 { 2 } else { 1 }), 2);
}

#[test]
fn string_keeps_its_track_through_fragments_and_a_four_second_occlusion() {
    const FRAME_RATE_HZ: u32 = 5;
    const PX_PER_M: f32 = 80.0;
    let mut engine = create_engine(None);
    for frame_index in 0..45 {
        let east_m = frame_index as f32 * 0.4;
        let string = create_string_detection(1700.0 - east_m * PX_PER_M);
        let fragment = Detection { score: 0.55, bbox: BoundingBox { bottom: 600.0, ..string.bbox }, ..string };
        let detections = match frame_index {
            12 | 13 => vec![string, fragment],
            14..17 => vec![fragment],
            17..37 => Vec::new(),
            _ => vec![string],
        };
        let plan = engine.begin_frame(Observation {
            pose: create_north_facing_pose(east_m.into()),
            motion: CameraMotion::Unknown,
            ..create_video_frame(frame_index, FRAME_RATE_HZ, &detections)
        });
        let track_ids: Vec<_> = plan.string_tracks.iter().map(|track| track.id).collect();
        assert_eq!(track_ids, [1], "frame_index={frame_index}");
        assert_eq!(plan.string_tracks[0].detection, detections.first().copied(), "frame_index={frame_index}");
    }
}

#[test]
fn one_tile_per_frame_confirms_a_defect_on_any_of_five_strings_within_a_second() {
    for x in STRING_CENTRES_X {
        for y in [350.0, 540.0, 730.0] {
            let get_defects = |_| vec![create_defect_detection(x, y)];
            let frames_at_30_hz = collect_tiled_confirmation_frames(30, 600, get_defects);
            assert!(matches!(frames_at_30_hz[..], [0..30]), "x={x}, y={y}: {frames_at_30_hz:?}");
            let frames_at_3_hz = collect_tiled_confirmation_frames(3, 60, get_defects);
            assert!(matches!(frames_at_3_hz[..], [0..12]), "x={x}, y={y}: {frames_at_3_hz:?}");
        }
    }
}

#[test]
fn intermittent_false_positive_is_dropped_and_does_not_starve_a_real_defect() {
    let confirmation_frames = collect_tiled_confirmation_frames(30, 600, |frame_index| {
        let false_positive = create_defect_detection(200.0, 350.0);
        let real_defect = create_defect_detection(1400.0, 730.0);
        let mut defects = Vec::new();
        if frame_index % 60 < 2 {
            defects.push(false_positive);
        }
        if frame_index >= 300 {
            defects.push(real_defect);
        }
        defects
    });
    assert!(matches!(confirmation_frames[..], [300..345]), "{confirmation_frames:?}");
}

#[test]
fn string_is_idle_after_three_passes_per_second_unless_it_moves_or_has_a_low_score_detection() {
    let count_tiles_in_two_seconds = |speed_px_per_frame: f32, defects: &[Detection]| {
        let mut engine = create_engine(Some(TILING));
        let mut tile_count = 0;
        for frame_index in 0..64 {
            let string = create_string_detection(500.0 + speed_px_per_frame * frame_index as f32);
            let plan = engine.begin_frame(create_video_frame(frame_index, 32, &[string]));
            engine.complete_frame(&plan, &select_detections_in_tiles(&plan, defects));
            tile_count += plan.tiles.len();
        }
        tile_count
    };
    // Two views, each with three passes over three tiles.
    assert_eq!(count_tiles_in_two_seconds(0.0, &[]), 2 * 3 * 3);
    assert_eq!(count_tiles_in_two_seconds(5.0, &[]), 64);
    let low_score_defect = Detection { score: 0.3, ..create_defect_detection(500.0, 400.0) };
    assert_eq!(count_tiles_in_two_seconds(0.0, &[low_score_defect]), 64);
}

#[test]
fn tentative_defect_gets_the_coarse_tile_only_if_it_is_too_large_for_a_fine_tile() {
    let count_coarse_tiles = |defect_size_px: f32| {
        let mut engine = create_engine(Some(Tiling { string_aspect: Some(6.0), ..TILING }));
        let wide_string =
            Detection { bbox: BoundingBox::new(400.0, 300.0, 900.0, 900.0), ..create_string_detection(0.0) };
        let defect = Detection {
            bbox: BoundingBox::new(600.0, 500.0, 600.0 + defect_size_px, 500.0 + defect_size_px),
            ..create_defect_detection(0.0, 0.0)
        };
        let mut coarse_tile_count = 0;
        for frame_index in 0..3 {
            let plan = engine.begin_frame(create_video_frame(frame_index, 30, &[wide_string]));
            coarse_tile_count += plan.tiles.iter().filter(|tile| tile.is_coarse).count();
            engine.complete_frame(&plan, &[defect]);
        }
        coarse_tile_count
    };
    assert_eq!(count_coarse_tiles(40.0), 0);
    assert_eq!(count_coarse_tiles(250.0), 1);
}

#[test]
fn similar_still_images_in_quick_succession_each_get_all_tiles() {
    let mut engine = create_engine(Some(TILING));
    let low_score_string = Detection { score: 0.3, ..create_string_detection(500.0) };
    for image_index in 0..8 {
        let time_s = f64::from(image_index) / 10.0;
        let frame =
            Observation { is_still: true, ..create_observation(time_s, CameraMotion::SceneCut, &[low_score_string]) };
        let (image_tiles, string_tiles): (Vec<_>, Vec<_>) =
            engine.begin_frame(frame).tiles.into_iter().partition(|tile| tile.is_coarse);
        assert_eq!(string_tiles.len(), 3);
        assert_eq!(image_tiles.len(), 7, "without a high-score string, the full image is tiled too");
    }
}

proptest! {
    #![proptest_config(crate::proptest_config())]

    /// In every frame, the pan moves each string onto or past its neighbour's previous position.
    #[test]
    fn identical_neighbours_keep_their_track_ids_through_a_fast_pan(
        frame_rate_hz in prop::sample::select(vec![3usize, 10, 60]),
        spacing_px in 130f32..250.0,
        pan_px_per_s in 400f32..1500.0,
        parallax_px_per_s in -120f32..120.0,
        noise_px in prop::collection::vec(-4f32..4.0, 97),
    ) {
        const STRING_COUNT: usize = 20;
        let get_time_s = |frame_index: usize| frame_index as f32 / frame_rate_hz as f32;
        let get_pan_px = |frame_index: usize| pan_px_per_s * (get_time_s(frame_index) * 1.3).sin() / 1.3;
        let get_noise_px = |index: usize| noise_px[index % noise_px.len()];

        let mut tracker = Tracker::default();
        let mut track_id_by_string = HashMap::new();
        let mut string_by_track_id = HashMap::new();
        for frame_index in 0..3 * frame_rate_hz {
            let time_s = get_time_s(frame_index);
            let get_x = |string_index: usize| {
                960.0 + (string_index as f32 - 6.0) * spacing_px - get_pan_px(frame_index) + parallax_px_per_s * time_s
            };
            let visible_indices: Vec<_> =
                (0..STRING_COUNT).filter(|&index| (30.0..1890.0).contains(&get_x(index))).collect();
            let detections: Vec<_> = visible_indices
                .iter()
                .map(|&index| create_string_detection(get_x(index) + get_noise_px(frame_index * STRING_COUNT + index)))
                .collect();
            let shift_px =
                get_pan_px(frame_index.saturating_sub(1)) - get_pan_px(frame_index) + get_noise_px(frame_index);
            let motion = CameraMotion::FromImage(Affine::from_translation(shift_px, 0.0));
            tracker.update(MonotonicTime(time_s.into()), motion, &detections, &[]);

            track_id_by_string.retain(|string_index, _| visible_indices.contains(string_index));
            for (&string_index, &detection) in visible_indices.iter().zip(&detections) {
                let track = tracker.tracks().iter().find(|track| track.detection == Some(detection)).unwrap();
                let expected_index = *string_by_track_id.entry(track.id).or_insert(string_index);
                prop_assert_eq!(string_index, expected_index, "a track changed strings in frame {}", frame_index);
                // A string that re-enters the image may need one more frame to be matched with its track.
                if track.is_confirmed() || track_id_by_string.contains_key(&string_index) || frame_index == 0 {
                    let expected_id = *track_id_by_string.entry(string_index).or_insert(track.id);
                    prop_assert_eq!(track.id, expected_id, "string {} in frame {}", string_index, frame_index);
                }
            }
        }
    }
}

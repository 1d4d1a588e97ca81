"""Image and video files as input to `detect` and `replay`, valid and invalid."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from support.binary import export_findings, parse_json_lines, run_cli, run_detect, run_expecting_error
from support.records import filter_defects
from support.scenes import (
    CENTERED_DEFECT_BOX,
    CENTERED_STRING_BOX,
    DEFECT_BOX,
    STRING_BOX,
    draw_scene,
    get_defect_mask,
    save_video,
)


def get_only_defect(frame):
    [defect] = filter_defects(frame)
    return defect


def test_every_exif_orientation_is_applied(stub_model):
    transposes_by_orientation = {
        2: Image.Transpose.FLIP_LEFT_RIGHT,
        3: Image.Transpose.ROTATE_180,
        4: Image.Transpose.FLIP_TOP_BOTTOM,
        5: Image.Transpose.TRANSPOSE,
        6: Image.Transpose.ROTATE_90,
        7: Image.Transpose.TRANSVERSE,
        8: Image.Transpose.ROTATE_270,
    }
    for orientation, transpose in transposes_by_orientation.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        draw_scene().transpose(transpose).save(f"{orientation}.jpg", exif=exif, quality=95)
    frames = run_detect("--model", stub_model, ".")
    assert [(frame["width"], frame["height"]) for frame in frames] == [(640, 360)] * 7
    for frame in frames:
        assert get_only_defect(frame)["box"] == pytest.approx(DEFECT_BOX, abs=2)


def test_directory_is_read_in_natural_order_and_invalid_files_are_skipped(stub_model, defect_video):
    directory = Path("card [1]/DCIM")
    directory.mkdir(parents=True)
    for name in ("10.JPG", "9.png", "2.jpg"):
        draw_scene().save(directory / name)
    complete_jpeg = (directory / "2.jpg").read_bytes()
    (directory / "3.jpg").write_bytes(complete_jpeg[:-2000])
    (directory / "._2.jpg").write_bytes(b"junk")
    (directory / "caf\udce9.txt").touch()
    (directory / "4.MP4").write_bytes(defect_video.read_bytes())
    result = run_cli("detect", "--json", "--model", stub_model, "card [1]", exit_code=1)
    names = [Path(frame["source"]).name for frame in parse_json_lines(result.stdout)]
    assert names == ["2.jpg", *["4.MP4"] * 60, "9.png", "10.JPG"]
    assert "3.jpg: truncated JPEG" in result.stderr
    assert "1 of the inputs" in result.stderr


@pytest.mark.parametrize(
    ("file_name", "ffmpeg_options"),
    [
        ("601.mp4", "-pix_fmt yuv420p -vf scale=out_color_matrix=bt601 -colorspace smpte170m"),
        ("709.mp4", "-pix_fmt yuv420p -vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("full.mp4", "-pix_fmt yuvj420p -vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("10bit.mkv", "-c:v libx265 -x265-params log-level=none -pix_fmt yuv420p10le -colorspace smpte170m"),
        ("mjpeg.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p"),
        ("bare.h264", "-pix_fmt yuv420p -colorspace smpte170m"),
    ],
)
def test_video_color_spaces_are_converted_correctly(file_name, ffmpeg_options, stub_model):
    defect_box = (200, 100, 800, 600)
    image = draw_scene((1270, 718), strings=[], defects=[defect_box])
    video = save_video(file_name, [image] * 3, ffmpeg_options=ffmpeg_options)
    frames = run_detect("--model", stub_model, video)
    assert len(frames) == 3
    defect = get_only_defect(frames[2])
    assert defect["box"] == pytest.approx(defect_box, abs=4)
    # The stub model's score is the red channel (230) minus the green channel (20).
    assert defect["score"] * 255 == pytest.approx(210, abs=4)


def test_rotation_tag_is_applied_to_video_with_audio(stub_model):
    save_video("rotated.mp4", [draw_scene().transpose(Image.Transpose.ROTATE_180)] * 3)
    command = "ffmpeg -v error -i rotated.mp4 -f lavfi -i sine=d=0.1 -c:v copy -metadata:s:v rotate=180 tagged.mp4"
    subprocess.run(command.split(), check=True)
    frames = run_detect("--model", stub_model, "tagged.mp4")
    assert get_only_defect(frames[0])["box"] == pytest.approx(DEFECT_BOX, abs=2)


@pytest.mark.parametrize("file_name", ["truncated.mp4", "truncated.mkv"])
def test_truncated_video_is_inspected_up_to_truncation_then_fails(file_name, stub_model):
    video = Path(file_name)
    save_video(video, [draw_scene()] * 90, frame_rate=10, ffmpeg_options="-pix_fmt yuv420p -g 5 -movflags faststart")
    os.truncate(video, video.stat().st_size // 2)
    assert f"cannot read {file_name}" in run_expecting_error("replay", video, "--model", stub_model)
    assert len(export_findings()) == 1


@pytest.mark.parametrize(
    ("file_name", "ffmpeg_options"), [("offset.mkv", "-output_ts_offset 10"), ("audio.mp4", "-f lavfi -i sine=d=3")]
)
def test_complete_video_is_not_reported_as_truncated(file_name, ffmpeg_options, stub_model, defect_video):
    command = ["ffmpeg", "-v", "error", "-i", defect_video, *ffmpeg_options.split(), "-c:v", "copy", file_name]
    subprocess.run(command, check=True)
    assert len(run_detect("--model", stub_model, file_name)) == 60


def test_valid_image_is_listed_after_many_invalid_images(stub_model):
    for index in range(30):
        Path(f"{index}.jpg").touch()
    draw_scene().save("30.jpg")
    result = run_cli("detect", "--model", stub_model, ".", exit_code=1)
    assert "30.jpg" in result.stdout
    assert "30 of the inputs" in result.stderr


def test_track_survives_camera_roll_and_corrupt_frame_but_not_scene_cut(stub_model):
    def count_findings(name, images):
        video = save_video(f"{name}.mp4", images, frame_rate=10)
        run_cli("replay", video, "--model", stub_model, "--data-dir", name)
        return len(export_findings(name))

    scene = draw_scene(strings=[CENTERED_STRING_BOX], defects=[CENTERED_DEFECT_BOX])
    other_scene = draw_scene(strings=[CENTERED_STRING_BOX], defects=[CENTERED_DEFECT_BOX], seed=1)
    assert count_findings("roll", [scene.rotate(6 * index) for index in range(15)]) == 1
    assert count_findings("corrupt-frame", [scene] * 8 + [other_scene] + [scene] * 8) == 1
    assert count_findings("scene-cut", [scene] * 8 + [other_scene] * 8) == 2


def test_annotate_draws_boxes_and_never_overwrites_files(stub_model, defect_video):
    draw_scene().save("photo.jpg")
    original_content = Path("photo.jpg").read_bytes()
    Path("photo-2.jpg").write_text("existing file")
    run_cli("detect", "--model", stub_model, "--annotate", ".", "photo.jpg", defect_video)
    assert Path("photo.jpg").read_bytes() == original_content
    assert Path("photo-2.jpg").read_text() == "existing file"
    outline_pixel = (STRING_BOX[0] - 1, 250)
    red, green, blue = Image.open("photo-3.jpg").getpixel(outline_pixel)
    assert red < 90
    assert green > 150
    assert blue > 180
    assert len(run_detect("--model", stub_model, defect_video.name)) == 60


def test_finding_in_still_image_has_exif_position_and_full_resolution_crop(stub_model):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "S",
        ExifTags.GPS.GPSLatitude: (35.0, 30.0, 36.0),
        ExifTags.GPS.GPSLongitudeRef: "W",
        ExifTags.GPS.GPSLongitude: (70.0, 15.0, 0.0),
    }
    image = draw_scene((4000, 3000), strings=[(1900, 500, 2100, 2500)], defects=[(1950, 1450, 2050, 1550)])
    image.save("photo.jpg", exif=exif, quality=95)
    draw_scene().save("other.jpg")
    run_cli("replay", "photo.jpg", "--model", stub_model)
    run_cli("replay", "other.jpg", "--model", stub_model)
    run_cli("export", "-o", "out.geojson")
    features = json.loads(Path("out.geojson").read_text())["features"]
    first, second = sorted(features, key=lambda feature: feature["properties"]["number"])
    assert first["geometry"]["coordinates"] == [-70.25, -35.51]
    assert first["properties"]["number"] == 1
    assert second["properties"]["number"] == 2

    crop_path = Path("pylonwatch-data", first["properties"]["crop"])
    assert np.asarray(Image.open(crop_path)).shape == (384, 384, 3)
    assert get_defect_mask(crop_path).sum() == pytest.approx(100 * 100, rel=0.05)
    assert Image.open(Path("pylonwatch-data", first["properties"]["context"])).size == (1920, 1440)


def test_defect_is_reported_once_during_fast_pan_at_3_fps(stub_model):
    panorama = draw_scene((1600, 360), strings=[(570, 60, 630, 300)], defects=[(580, 120, 620, 150)])
    images = [panorama.crop((left, 0, left + 640, 360)) for left in (0, 180, 360, 540, 400, 200, 10, 190, 370)]
    run_cli("replay", save_video("pan.mp4", images, frame_rate=3), "--model", stub_model)
    assert [finding["properties"]["frame"] for finding in export_findings()] == [2]

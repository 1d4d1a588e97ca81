"""Benchmark inputs: baseline commands, reference models, and clips and still images made from test images."""

import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from runner import Command
from support.telemetry import BOOT_UNIX_TIME_S, generate_cruise_telemetry, mavlink

# `make-clip` shows each image for one second, and pans right and down across it.
FRAMES_PER_IMAGE = 30
PAN_X_PX_PER_FRAME = 4
PAN_Y_PX_PER_FRAME = 2
STRING_CLASS_INDEX = "0"


class LabeledDefect(NamedTuple):
    """`x` and `y` are the defect's center in the first frame that shows image `image_index`."""

    image_index: int
    x: float
    y: float


@dataclass(frozen=True)
class Clip:
    path: Path
    size: tuple[int, int]
    image_paths: list[Path]

    @property
    def frame_count(self) -> int:
        return FRAMES_PER_IMAGE * len(self.image_paths)

    def find_visible_defects(self) -> list[LabeledDefect]:
        """Returns the labeled defects that stay inside the frame throughout the pan."""
        width, height = self.size
        pan_x = PAN_X_PX_PER_FRAME * FRAMES_PER_IMAGE
        pan_y = PAN_Y_PX_PER_FRAME * FRAMES_PER_IMAGE
        defects = []
        for image_index, path in enumerate(self.image_paths):
            with Image.open(path) as image:
                scale = max((width + pan_x) / image.width, (height + pan_y) / image.height)
                scaled_width = image.width * scale
                scaled_height = image.height * scale
            label_path = path.parents[2] / "labels" / path.parent.name / f"{path.stem}.txt"
            for line in label_path.read_text().splitlines():
                class_index, center_x, center_y, *_ = line.split()
                x = (float(center_x) - 0.5) * scaled_width + (width + pan_x) / 2
                y = (float(center_y) - 0.5) * scaled_height + (height + pan_y) / 2
                if class_index != STRING_CLASS_INDEX and pan_x < x < width and pan_y < y < height:
                    defects.append(LabeledDefect(image_index, x, y))
        return defects


@dataclass(frozen=True)
class Inputs:
    baselines_dir: Path
    shared_dir: Path
    temp_dir: Path
    round_count: int
    first_image_index: int

    def get_reference_model(self, name: str) -> Path:
        return self.shared_dir / "reference" / f"{name}.onnx"

    def make_python_baseline_command(self, *arguments: str | Path) -> Command:
        return [sys.executable, self.shared_dir / "tools/ultralytics-peer", *arguments]

    def make_rust_baseline_command(self, model: Path, source: Path) -> Command:
        executable = self.baselines_dir / "rust/bin/ultralytics-inference"
        return [executable, "predict", "-m", model, "-s", source, "--save", "false"]

    def make_onnx_tool_command(self, *arguments: str | Path) -> Command:
        return [sys.executable, Path(__file__).with_name("onnx_tool.py"), *arguments]

    def convert_to_openvino(self, model: Path) -> Path:
        output_dir = self.temp_dir / f"{model.stem}_openvino_model"
        if not output_dir.exists():
            subprocess.run(self.make_onnx_tool_command("convert", model, output_dir), check=True)
        return output_dir

    @property
    def image_dir(self) -> Path:
        return self.shared_dir / "data/cplid/images/test"

    def select_images(self, count: int) -> list[Path]:
        """Returns `count` evenly spaced test images, of which three in ten have a defect."""
        paths = sorted(self.image_dir.glob("*.jpg"))
        offsets = [index * len(paths) // count for index in range(count)]
        return [paths[(self.first_image_index + offset) % len(paths)] for offset in offsets]

    def make_clip(self, size: tuple[int, int], duration_s: int = 10) -> Clip:
        resolution = "x".join(map(str, size))
        clip = Clip(self.temp_dir / f"{resolution}-{duration_s}.mp4", size, self.select_images(duration_s))
        if not clip.path.exists():
            subprocess.run([self.shared_dir / "tools/make-clip", clip.path, resolution, *clip.image_paths], check=True)
        return clip

    def write_telemetry(self, clip: Clip) -> Command:
        """Writes a telemetry log and camera intrinsics, so that findings get positions. Returns the `replay` flags."""
        config_path = self.temp_dir / "camera.toml"
        config_path.write_text("camera.horizontal_fov_deg = 70")
        tlog_path = clip.path.with_suffix(".tlog")
        duration_s = len(clip.image_paths) + 4
        with tlog_path.open("wb") as tlog:
            for time_s, frames in generate_cruise_telemetry():
                if time_s >= duration_s:
                    break
                timestamp = struct.pack(">Q", round((BOOT_UNIX_TIME_S + time_s) * 1e6))
                for message in mavlink.MAVLink(None).parse_buffer(frames):
                    tlog.write(timestamp + message.get_msgbuf())
        return ["--config", config_path, "--telemetry", tlog_path, "--video-start=2"]

    def make_large_images(self, count: int) -> Path:
        """Writes `count` JPEGs of 24 megapixels and returns their directory."""
        output_dir = self.temp_dir / f"stills-{count}"
        output_dir.mkdir(exist_ok=True)
        for path in self.select_images(count):
            with Image.open(path) as image:
                enlarged = image.resize((6000, 4000), Image.Resampling.BILINEAR)
            # Without sensor noise, the file would be much smaller and faster to decode than a camera's.
            noise = Image.effect_noise(enlarged.size, 40).convert("RGB")
            Image.blend(enlarged, noise, 0.1).save(output_dir / path.name, quality=93, subsampling="4:2:2")
        return output_dir

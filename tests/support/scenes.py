"""Draws images and videos for the stub model. A box is (left, top, right, bottom) in pixels."""

import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

STRING_COLOR = (20, 20, 230)
DEFECT_COLOR = (230, 20, 20)
STRING_BOX = (100, 60, 160, 300)
DEFECT_BOX = (110, 120, 150, 150)
# At the center of an image of the default size.
CENTERED_STRING_BOX = (290, 60, 350, 300)
CENTERED_DEFECT_BOX = (300, 165, 340, 195)
DISC_COLOR = (120, 120, 255)
# The noise is coarse enough to survive H.264 compression, and too smooth to make a blurred image look sharp.
SENSOR_NOISE_AMPLITUDE = 10
SENSOR_NOISE_GRAIN_PX = 16
# The default quality removes most of the sensor noise.
BT709_OPTIONS = "-crf 12 -pix_fmt yuv420p -vf scale=out_color_matrix=bt709 -colorspace bt709"


def draw_scene(size=(640, 360), strings=(STRING_BOX,), defects=(DEFECT_BOX,), seed=0):
    """Draws the boxes over gray noise, which gives motion estimation a texture. `seed` selects the noise."""
    width, height = size
    noise = np.random.default_rng(seed).integers(40, 216, (height // 8, width // 8), dtype=np.uint8)
    image = Image.fromarray(noise).resize(size).filter(ImageFilter.GaussianBlur(1)).convert("RGB")
    for boxes, color in ((strings, STRING_COLOR), (defects, DEFECT_COLOR)):
        for left, top, right, bottom in boxes:
            ImageDraw.Draw(image).rectangle((left, top, right - 1, bottom - 1), color)
    return image


def draw_strings_with_discs(strings, defects=(), seed=0):
    """Like `draw_scene`, with stripes that resemble discs. Without them, a string does not count as sharp."""
    image = draw_scene(strings=strings, defects=[], seed=seed)
    draw = ImageDraw.Draw(image)
    for left, top, right, bottom in strings:
        for y in range(int(top) + 8, int(bottom) - 8, 16):
            draw.rectangle((left + 8, y, right - 8, y + 7), DISC_COLOR)
    for left, top, right, bottom in defects:
        draw.rectangle((left, top, right - 1, bottom - 1), DEFECT_COLOR)
    return image


def add_sensor_noise(image, seed):
    """Adds gray noise of mean 0. A video frame that equals the previous one is frozen, and is not inspected."""
    shape = (image.height // SENSOR_NOISE_GRAIN_PX, image.width // SENSOR_NOISE_GRAIN_PX)
    levels = np.random.default_rng(seed).integers(0, 2 * SENSOR_NOISE_AMPLITUDE + 1, shape, dtype=np.uint8)
    noise = Image.fromarray(levels).resize(image.size, Image.Resampling.BILINEAR).convert("RGB")
    return ImageChops.add(image, noise, offset=-SENSOR_NOISE_AMPLITUDE)


def get_defect_mask(image_path):
    """Returns a boolean array that is true at the red pixels of an image file."""
    pixels = np.asarray(Image.open(image_path)).astype(int)
    return pixels[..., 0] - pixels[..., 1] > 100


def save_stills(count, first_seed=0):
    """Writes `count` JPEGs, each with a distinct defect, to the directory `stills`. Equal seeds give equal files."""
    Path("stills").mkdir(exist_ok=True)
    for index in range(count):
        draw_scene(size=(320, 320), seed=first_seed + index).save(f"stills/{index}.jpg")


def save_video(path, images, frame_rate=30, ffmpeg_options=BT709_OPTIONS, has_sensor_noise=True):
    """Encodes `images` with FFmpeg and returns `path`. With `has_sensor_noise`, a repeated image is a live view."""
    if has_sensor_noise:
        images = [add_sensor_noise(image, seed) for seed, image in enumerate(images)]
    width, height = images[0].size
    input_options = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {frame_rate} -i -"
    command = f"ffmpeg -v error {input_options} -preset ultrafast {ffmpeg_options}"
    subprocess.run([*command.split(), path], input=b"".join(image.tobytes() for image in images), check=True)
    return path

"""Generates DJI-style photos of towers, and tower lists. Positions are in meters north and east of HOME."""

import csv
import math
import zlib
from pathlib import Path

from PIL import ExifTags, Image

from support.geometry import offset_position, project_point
from support.scenes import draw_strings_with_discs

IMAGE_SIZE = (640, 360)
FOCAL_LENGTH_35MM = 50
# The long side of a 4:3 sensor with the diagonal of 35 mm film is 34.6 mm.
FOCAL_LENGTH_PX = IMAGE_SIZE[0] * FOCAL_LENGTH_35MM / 34.6
# Near enough for the discs to be resolved.
CAMERA_DISTANCE_M = 10
CAMERA_HEIGHT_M = 20
STRING_SPACING_M = 2.5
DEFAULT_CAPTURE_TIME = "2027-01-15T09:30:00+01:00"
XMP_TEMPLATE = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" drone-dji:RelativeAltitude="{height_m}"
drone-dji:GimbalRollDegree="0" drone-dji:GimbalPitchDegree="0" drone-dji:GimbalYawDegree="{yaw_deg}"
drone-dji:FlightYawDegree="{yaw_deg}"/></rdf:RDF></x:xmpmeta>"""


def _convert_to_dms(degrees):
    minutes, seconds = divmod(degrees * 3600, 60)
    return *divmod(minutes, 60), round(seconds, 5)


def _make_exif(captured_at, camera_position):
    tags = {ExifTags.Base.FocalLengthIn35mmFilm: FOCAL_LENGTH_35MM}
    if captured_at:
        tags[ExifTags.Base.DateTimeOriginal] = captured_at[:19].replace("-", ":").replace("T", " ")
        if utc_offset := captured_at[19:]:
            tags[ExifTags.Base.OffsetTimeOriginal] = utc_offset
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = tags
    if camera_position:
        latitude, longitude = offset_position(*camera_position)
        exif[ExifTags.IFD.GPSInfo] = {
            ExifTags.GPS.GPSLatitudeRef: "N",
            ExifTags.GPS.GPSLatitude: _convert_to_dms(latitude),
            ExifTags.GPS.GPSLongitudeRef: "E",
            ExifTags.GPS.GPSLongitude: _convert_to_dms(longitude),
        }
    return exif


def save_photo(
    path,
    north_m=0,
    string_count=1,
    has_defect=False,
    captured_at=DEFAULT_CAPTURE_TIME,
    yaw_deg=90,
    has_position=True,
    has_orientation=True,
):
    """Writes a level photo of the tower at `north_m`, from a camera that faces `yaw_deg`, and returns `path`.

    Up to three strings of 2 m are in a row from south to north. The defect is at the center of the first string.
    `captured_at` is an ISO 8601 time, with or without an offset, or None. Each `path` gets different pixels.
    """
    yaw = math.radians(yaw_deg)
    camera_ned = (north_m - CAMERA_DISTANCE_M * math.cos(yaw), -CAMERA_DISTANCE_M * math.sin(yaw), 0)
    strings = []
    defects = []
    for index in range(string_count):
        string_ned = (north_m + (index - (string_count - 1) / 2) * STRING_SPACING_M, 0, 0)
        x, y = project_point(string_ned, camera_ned, 0, 0, yaw, FOCAL_LENGTH_PX, IMAGE_SIZE).round()
        strings.append((x - 20, y - 92, x + 20, y + 92))
        if has_defect and index == 0:
            defects.append((x - 12, y - 12, x + 12, y + 12))
    image = draw_strings_with_discs(strings, defects, seed=zlib.crc32(str(path).encode()))
    exif = _make_exif(captured_at, camera_ned[:2] if has_position else None)
    xmp = XMP_TEMPLATE.format(height_m=CAMERA_HEIGHT_M, yaw_deg=yaw_deg) if has_position and has_orientation else ""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, exif=exif, xmp=xmp.encode(), quality=95)
    return path


def save_photo_set(directory, **options):
    """Writes three photos of one tower, whose rays cross at angles that allow triangulation. Returns `directory`."""
    for yaw_deg in (55, 90, 125):
        save_photo(f"{directory}/{yaw_deg}.jpg", yaw_deg=yaw_deg, **options)
    return directory


def write_tower_list(*rows, path="towers.csv", columns=("strings",)):
    """Each row is a name, meters north of HOME, and a value for each of `columns`. Returns the --towers flag."""
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["tower", "lat", "lon", *columns])
        for name, north_m, *values in rows:
            writer.writerow([name, *(f"{degrees:.7f}" for degrees in offset_position(north_m, 0)), *values])
    return f"--towers={path}"

"""Reference implementations of camera projection and distance, independent of pylonwatch's."""

import math

import cv2
import numpy as np
from pymavlink.rotmat import Matrix3

from support.telemetry import HOME

# At the latitude of the test flights, about 47 degrees.
METERS_PER_DEGREE_LATITUDE = 111_180
METERS_PER_DEGREE_LONGITUDE_AT_HOME = 75_490


def offset_position(north_m, east_m):
    """Returns the (latitude, longitude) at this offset from HOME."""
    return HOME[0] + north_m / METERS_PER_DEGREE_LATITUDE, HOME[1] + east_m / METERS_PER_DEGREE_LONGITUDE_AT_HOME


def project_point(
    point_ned,
    camera_ned,
    roll,
    pitch,
    yaw,
    focal_length_px,
    image_size,
    distortion=(0, 0, 0, 0),
    principal_point_offset=(0, 0),
):
    """Returns the pixel of `point_ned`, using pymavlink's Euler angles (radians) and OpenCV's camera model."""
    ned_from_body = Matrix3()
    ned_from_body.from_euler(roll, pitch, yaw)
    rows = (ned_from_body.a, ned_from_body.b, ned_from_body.c)
    forward, right, down = np.array([[row.x, row.y, row.z] for row in rows]).T
    camera_from_ned = np.array([right, down, forward])
    rotation_vector, _ = cv2.Rodrigues(camera_from_ned)
    translation = -camera_from_ned @ camera_ned
    center_x, center_y = np.divide(image_size, 2) + principal_point_offset
    camera_matrix = np.array([[focal_length_px, 0, center_x], [0, focal_length_px, center_y], [0, 0, 1]])
    points = np.array([point_ned], float)
    pixels, _ = cv2.projectPoints(points, rotation_vector, translation, camera_matrix, np.array(distortion, float))
    return pixels.ravel()


def get_offset_m(feature, latitude, longitude):
    """Returns the (north, east) offset in meters of a GeoJSON point `feature` from `latitude` and `longitude`."""
    east_deg, north_deg = np.subtract(feature["geometry"]["coordinates"], (longitude, latitude))
    return north_deg * METERS_PER_DEGREE_LATITUDE, east_deg * 111_520 * math.cos(math.radians(latitude))

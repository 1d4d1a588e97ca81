"""The scales at which the tiled pass of `pylonwatch` shows a string to a network."""

from typing import NamedTuple

import numpy as np

from pylonwatch_train.labels import Floats, get_sizes

MAX_SCALE = 3.0
# A box gives no thickness for a slanted string, which is assumed to be this many times as long.
STRING_ASPECT = 5.0
# A box that is this many times wider than that thickness may contain a squat insulator instead.
MIN_SQUAT_RATIO = 1.5
# The coarse tile's side over the box's longer side.
COARSE_MARGIN = 1.25


class TileScale(NamedTuple):
    side: int
    """A tile's shorter side, in input pixels."""
    string_thickness: int

    def get_scales(self, string: Floats) -> list[float]:
        """The coarse scale, which fits the box in one tile, if it applies; then the fine one."""
        extent = get_sizes(string)
        thickness = min(extent.min(), np.hypot(*extent) / STRING_ASPECT)
        fine = float(min(self.string_thickness / thickness, MAX_SCALE))
        coarse = float(self.side / (COARSE_MARGIN * extent.max()))
        is_ambiguous = extent.min() > MIN_SQUAT_RATIO * thickness
        return [coarse, fine] if is_ambiguous and coarse < fine else [fine]

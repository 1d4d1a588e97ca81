"""A decoded image and its labels."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pylonwatch_train.data.image_cache import halve_image
from pylonwatch_train.labels import Floats, Image, filter_strings, get_centres, get_sizes

# Bilinear sampling aliases below this scale.
MIN_WARP_SCALE = 0.6
# A box is on a string if its centre is within this fraction of the string's size from its centre.
MAX_STRING_OFFSET = 0.6


@dataclass(eq=False)
class LabelledImage:
    path: Path
    image: Image
    labels: Floats
    unlabelled_classes: frozenset[int] = frozenset()
    """Classes that may be present without a label. They are masked in the loss."""
    reductions: list[Image] = field(default_factory=list, repr=False)
    """`image` at half its size, a quarter, and so on. Extended on demand."""

    @property
    def size(self) -> Floats:
        return np.array(self.image.shape[1::-1], np.float32)

    def get_pyramid_level(self, scale: float) -> Image:
        """The reduction from which the image can be warped by `scale` without aliasing."""
        image, level = self.image, 0
        while scale * 2**level < MIN_WARP_SCALE and min(image.shape[:2]) > 1:
            if level == len(self.reductions):
                self.reductions.append(halve_image(image))
            image = self.reductions[level]
            level += 1
        return image

    def find_string(self, box: Floats) -> Floats | None:
        """The label of the string that `box` lies on."""
        strings = filter_strings(self.labels)
        offsets = (np.abs(get_centres(strings) - get_centres(box)) / get_sizes(strings)).max(axis=1)
        if not (offsets <= MAX_STRING_OFFSET).any():
            return None
        string: Floats = strings[offsets.argmin()]
        return string

"""Synthetic images of insulator strings, so that the tests need no real data set."""

from pathlib import Path

import cv2
import numpy as np

from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.labels import get_centres, get_sizes
from pylonwatch_train.recipes import RECIPES

CONVOLUTIONAL_RECIPES = {
    name: RECIPES[name]
    for name in ("scout", "inspector", "reviewer", "yolov8n", "insu-yolo", "rml-yolo")
}
SHIPPED_DIRECTORY = Path(__file__).parent.parent / "shipped"
DEFECT_COLOURS = {1: (255, 255, 255), 2: (255, 220, 0), 3: (0, 0, 255)}


def draw_synthetic_image(seed: int) -> LabelledImage:
    """A row of discs on a uniform background, with one square defect."""
    rng = np.random.default_rng(seed)
    image = np.full((96, 128, 3), rng.integers(0, 120, 3), np.uint8)
    left, top = (int(value) for value in rng.integers(4, (30, 60)))
    for disc_index in range(8):
        cv2.ellipse(
            image, (left + 6 + 12 * disc_index, top + 15), (5, 14), 0, 0, 360, (170, 70, 40), -1
        )
    x = left + int(rng.integers(4, 76))
    y = top + 7
    class_index = 1 + seed % 3
    image[y : y + 16, x : x + 16] = DEFECT_COLOURS[class_index]
    labels = [(left, top, left + 96, top + 30, 0), (x, y, x + 16, y + 16, class_index)]
    return LabelledImage(Path(f"{seed:02}.png"), image, np.array(labels, np.float32))


def write_data_set(directory: Path, image_count: int = 9) -> Path:
    for subdirectory in "images", "labels":
        (directory / subdirectory / "train").mkdir(parents=True)
    for image in map(draw_synthetic_image, range(image_count)):
        cv2.imwrite(str(directory / "images/train" / image.path), image.image[..., ::-1])
        box_centres = get_centres(image.labels) / image.size
        box_sizes = get_sizes(image.labels) / image.size
        rows = np.column_stack([image.labels[:, 4], box_centres, box_sizes])
        np.savetxt(directory / "labels/train" / image.path.with_suffix(".txt"), rows, "%g")
    (directory / "data.yaml").write_text(
        "train: images/train\nval: images/test\nnames: [insulator, broken, flashover, missing]\n"
    )
    return directory

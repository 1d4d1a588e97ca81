"""Score a network on fixed frames and tiles of the validation images."""

from collections.abc import Sequence

import numpy as np

from pylonwatch_train.augment.geometry import AffineCrop, build_letterbox, warp_affine
from pylonwatch_train.data.crops import filter_inspectable
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.labels import (
    Sample,
    filter_defects,
    filter_strings,
    get_centres,
    to_output_classes,
)
from pylonwatch_train.metrics import CurveSummary, compute_curves
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.recipes import Recipe
from pylonwatch_train.training.inference import detect_images

MAX_SAMPLES_PER_DATA_SET = 128


def build_frame_samples(images: Sequence[LabelledImage], recipe: Recipe) -> list[Sample]:
    """Letterboxed images, labelled with the classes that the full-frame pass has to find."""
    samples = []
    for image in images[:: 1 + len(images) // MAX_SAMPLES_PER_DATA_SET]:
        labels = filter_strings(image.labels) if recipe.tile_scale else image.labels
        samples.append(warp_affine(image, build_letterbox(image, recipe.frame_size), labels))
    return samples


def build_tile_samples(images: Sequence[LabelledImage], recipe: Recipe) -> list[Sample]:
    """A tile on each string and each defect, at each scale of the tiled pass."""
    tile_scale = recipe.tile_scale
    assert tile_scale is not None
    windows = []
    for image in images:
        for label in filter_inspectable(image.labels):
            string = image.find_string(label)
            letterbox_scale = build_letterbox(image, recipe.input_size).scale
            scales = [letterbox_scale] if string is None else tile_scale.get_scales(string)
            windows += [
                (image, AffineCrop(get_centres(label), recipe.input_size, scale))
                for scale in scales
            ]
    kept_indices = np.random.default_rng(0).permutation(len(windows))[:MAX_SAMPLES_PER_DATA_SET]
    windows = [windows[index] for index in kept_indices.tolist()]
    return [warp_affine(image, window, filter_defects(image.labels)) for image, window in windows]


class Validator:
    def __init__(self, data_sets: Sequence[DataSet], recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups: list[tuple[str, list[Sample]]] = []
        for data_set in data_sets:
            if recipe.batch_spec.frame_count:
                self._groups.append(
                    (data_set.name, build_frame_samples(data_set.validation, recipe))
                )
            if recipe.tile_scale:
                self._groups.append(
                    (data_set.name, build_tile_samples(data_set.validation, recipe))
                )

    def compute_ap50(self, network: Detector) -> dict[str, float]:
        """AP50 under the key `data set/class`."""
        return {
            f"{data_set_name}/{class_name}": summary.ap50
            for data_set_name, samples in self._groups
            for class_name, summary in self._compute_curves(network, [samples]).items()
        }

    def choose_thresholds(self, network: Detector) -> dict[str, float]:
        """For each class that the validation images contain, a score threshold with a high F1."""
        summaries = self._compute_curves(network, [samples for _, samples in self._groups])
        return {name: summary.choose_threshold(name) for name, summary in summaries.items()}

    def _compute_curves(
        self, network: Detector, groups: list[list[Sample]]
    ) -> dict[str, CurveSummary]:
        recipe = self._recipe
        all_labels, detections = [], []
        for samples in groups:
            labels = [to_output_classes(sample.labels, recipe.names) for sample in samples]
            labelled_classes = [row[4] for rows in labels for row in rows if row[4] >= 0]
            if labelled_classes:
                all_labels += labels
                images = [sample.image for sample in samples]
                results = detect_images(network, images, recipe.nms_iou)
                detections += [rows[np.isin(rows[:, 4], labelled_classes)] for rows in results]
        return compute_curves(all_labels, detections, recipe.names)

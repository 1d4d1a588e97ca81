"""The classes, input size and training hyperparameters of each model."""

from dataclasses import dataclass, replace
from typing import Literal

from pylonwatch_train.data.tile_scale import TileScale
from pylonwatch_train.labels import CLASSES, DEFECTS, INSULATOR

YoloBlock = Literal["gsconv", "carafe", "simcspsppf", "stride4", "rfcaconv", "msfenet", "lmshead"]
# The file stems of the networks that report strings, and of the one for classes off the string.
STRING_STEMS = ("scout", "model")
OBJECT_STEM = "objects"


@dataclass(frozen=True)
class BatchSpec:
    """A training batch: windows of full frames, then mosaics of crops.

    Every batch has the same shape and composition, which stabilises batch norm and compiles once.
    """

    window_size: tuple[int, int]
    frame_count: int = 0
    mosaic_count: int = 0
    mosaic_grid: tuple[int, int] = (2, 2)
    """The maximum column and row counts."""
    mixup: bool = False
    """With a teacher, add a mixup of each window with another, which the teacher labels."""

    def with_single_crops(self, side: int) -> "BatchSpec":
        """About the same crop count, with one crop in each window, and no frames."""
        crop_count = 2 * (self.frame_count + self.mosaic_count)
        return BatchSpec(
            (side, side), mosaic_count=crop_count, mosaic_grid=(1, 1), mixup=self.mixup
        )

    def with_batch_scale(self, factor: int) -> "BatchSpec":
        return replace(
            self, frame_count=factor * self.frame_count, mosaic_count=factor * self.mosaic_count
        )


@dataclass(frozen=True)
class Recipe:
    name: str
    names: tuple[str, ...]
    input_size: tuple[int, int]
    """Width and height of the exported model's input."""
    string_thickness: int | None
    """The thickness in pixels to which the tiled pass scales a string for this network."""
    batch_spec: BatchSpec
    nms_iou: float
    learning_rate: float
    weight_decay: float = 0.05
    box_loss: Literal["ciou", "siou"] = "ciou"
    yolo_blocks: frozenset[YoloBlock] | None = None
    """For a YOLO network, the blocks by which it differs from YOLOv8n."""
    file_stem: str = "model"
    """The exported file's name, which gives the network its stage in a model directory."""

    @property
    def exported_names(self) -> tuple[str, ...]:
        """Other networks may learn strings too, but only those of `STRING_STEMS` export them."""
        if self.file_stem in STRING_STEMS:
            return self.names
        return tuple(name for name in self.names if name != CLASSES[INSULATOR])

    @property
    def frame_size(self) -> tuple[int, int]:
        """The size to which a full frame is letterboxed. A teacher uses the scout's input size."""
        return _SCOUT.input_size if self.file_stem == "inspector" else self.input_size

    @property
    def tile_scale(self) -> TileScale | None:
        if self.string_thickness is None:
            return None
        return TileScale(min(self.input_size), self.string_thickness)


_SCOUT = Recipe(
    name="scout",
    names=CLASSES[:1],
    input_size=(512, 288),
    string_thickness=None,
    batch_spec=BatchSpec((512, 288), frame_count=6),
    nms_iou=0.5,
    learning_rate=1.5e-3,
    file_stem="scout",
)
_INSPECTOR = Recipe(
    name="inspector",
    names=DEFECTS,
    input_size=(320, 320),
    string_thickness=128,
    batch_spec=BatchSpec((320, 320), mosaic_count=6, mixup=True),
    nms_iou=0.3,
    learning_rate=2e-3,
    file_stem="inspector",
)
_REVIEWER = replace(
    _INSPECTOR,
    name="reviewer",
    file_stem="reviewer",
    input_size=(128, 128),
    string_thickness=104,
    batch_spec=BatchSpec((128, 128), mosaic_count=16, mosaic_grid=(1, 1), mixup=True),
)
_YOLOV8N = Recipe(
    name="yolov8n",
    names=CLASSES,
    input_size=(448, 352),
    string_thickness=96,
    batch_spec=BatchSpec((384, 288), frame_count=1, mosaic_count=3),
    nms_iou=0.5,
    learning_rate=2e-3,
    yolo_blocks=frozenset(),
)
_TEACHER = Recipe(
    name="teacher",
    names=CLASSES,
    input_size=(256, 256),
    string_thickness=104,
    batch_spec=BatchSpec((256, 256), frame_count=1, mosaic_count=3, mixup=True),
    nms_iou=0.3,
    learning_rate=1e-3,
    file_stem="inspector",
)
_OBJECTS = replace(_SCOUT, name="objects", file_stem=OBJECT_STEM)
_OBJECTS_TRANSFORMER = replace(
    _OBJECTS,
    name="objects-transformer",
    input_size=(384, 288),
    batch_spec=BatchSpec((320, 256), frame_count=4),
    learning_rate=1e-3,
)


def _define_yolo(*blocks: YoloBlock) -> Recipe:
    return replace(_YOLOV8N, name="+".join(["yolov8n", *blocks]), yolo_blocks=frozenset(blocks))


RECIPES = {
    recipe.name: recipe
    for recipe in (
        _SCOUT,
        _INSPECTOR,
        _REVIEWER,
        _TEACHER,
        replace(_TEACHER, name="large-teacher", learning_rate=7e-4),
        _OBJECTS,
        _OBJECTS_TRANSFORMER,
        _YOLOV8N,
        # Table 5 of the Insu-YOLO paper.
        _define_yolo("gsconv"),
        _define_yolo("carafe"),
        _define_yolo("gsconv", "carafe"),
        _define_yolo("gsconv", "carafe", "simcspsppf"),
        replace(
            _define_yolo("gsconv", "carafe", "simcspsppf", "stride4"),
            name="insu-yolo",
            box_loss="siou",
        ),
        # Table 1 of the RML-YOLO paper.
        _define_yolo("rfcaconv"),
        _define_yolo("msfenet"),
        _define_yolo("lmshead"),
        _define_yolo("msfenet", "lmshead"),
        replace(_define_yolo("rfcaconv", "msfenet", "lmshead"), name="rml-yolo"),
    )
}

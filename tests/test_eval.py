"""The `eval` command: agreement with pycocotools, and parsing of YOLO datasets."""

import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.binary import run_cli, run_detect, run_expecting_error
from support.scenes import draw_scene


def compute_coco_scores(frames, class_names):
    """Returns AP, AP50, AP75 and AP for small, medium and large objects, in percent, for `run_detect` records."""
    annotations = []
    detections = []
    for image_id, frame in enumerate(frames):
        label_path = Path(frame["source"].replace("/images/", "/labels/")).with_suffix(".txt")
        for line in label_path.read_text().splitlines():
            class_index, center_x, center_y, width, height = map(float, line.split())
            left = (center_x - width / 2) * frame["width"]
            top = (center_y - height / 2) * frame["height"]
            width_px = width * frame["width"]
            height_px = height * frame["height"]
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": int(class_index),
                "bbox": [left, top, width_px, height_px],
                "area": width_px * height_px,
                "iscrowd": 0,
            }
            annotations.append(annotation)
        for detection in frame["detections"]:
            left, top, right, bottom = detection["box"]
            bbox = [left, top, right - left, bottom - top]
            class_index = class_names.index(detection["class"])
            detections.append(
                {"image_id": image_id, "category_id": class_index, "bbox": bbox, "score": detection["score"]}
            )
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(frames))],
        "annotations": annotations,
        "categories": [{"id": index} for index in range(len(class_names))],
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return [100 * score for score in evaluation.stats[:6]]


def test_eval_agrees_with_pycocotools(shared_dir, reference_model):
    frames = run_detect("--model", reference_model, "--conf=0.001", shared_dir / "data/idd/images/test")
    expected = compute_coco_scores(frames, ["insulator", "broken", "flashover", "missing"])
    result = run_cli("eval", "--json", "--model", reference_model, shared_dir / "data/idd/data.yaml")
    mean_scores = json.loads(result.stdout)["mean"]
    actual = [mean_scores[key] for key in ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")]
    assert actual == pytest.approx(expected, abs=0.1)
    assert len(ET.parse("pylonwatch-eval/precision-recall.svg").findall(".//{*}polyline")) > 3
    assert Image.open("pylonwatch-eval/mistakes.jpg").getbbox()


def save_dataset(manifest_text, label_text):
    """Writes a true positive (a), a false negative (b) and a false positive (c), and returns the manifest's path."""
    for directory in ("set/valid/images", "set/valid/labels"):
        Path(directory).mkdir(parents=True, exist_ok=True)
    defect_box = (160, 90, 320, 180)
    defects_by_image = {"a.PNG": [defect_box], "b.png": [], "c.png": [defect_box]}
    for name, defects in defects_by_image.items():
        draw_scene(strings=[], defects=defects).save(f"set/valid/images/{name}")
    for stem in ("a", "b"):
        Path(f"set/valid/labels/{stem}.txt").write_text(label_text)
    Path("set/list.txt").write_text("".join(f"./valid/images/{name}\r\n" for name in defects_by_image))
    Path("set/data.yaml").write_text(manifest_text)
    return "set/data.yaml"


@pytest.mark.parametrize(
    ("manifest_text", "label_text"),
    [
        ("val: valid/images\nnames: [insulator, missing]", "1 0.375 0.375 0.25 0.25"),
        (
            "\ufeffval: ../valid/images\r\nnc: 1\r\nnames:\r\n  0: Missing\r\n",
            "\ufeff\r\n0.0\t.375 .375 .25 .25 \r\n\r\n",
        ),
        ("path: /moved/away\nval: [list.txt]\ntest:\nnames: {0: missing}", "0 .25 .25 .5 .25 .5 .5 .25 .5"),
    ],
)
def test_dataset_format_variants_give_the_same_scores(manifest_text, label_text, stub_model):
    result = run_cli("eval", "--json", "--model", stub_model, save_dataset(manifest_text, label_text))
    [scores] = json.loads(result.stdout)["classes"]
    assert [scores[key] for key in ("labels", "precision", "recall", "f1")] == [2, 50, 50, 50]


@pytest.mark.parametrize(
    ("manifest_text", "label_text", "expected_error"),
    [
        ("val: valid/images\nnames: [missing]", "\n0 160 90 320 180", "a.txt line 2"),
        ("val: valid/images\nnames: [missing]", "3 .5 .5 .1 .1", "class 3 has no name"),
        ("val: valid/images\nnames: [missing]", "", "no image has a label"),
        ("val: valid/images\nnames: [cat]", "0 .5 .5 .1 .1", "not among the model's"),
        ("val: elsewhere\nnames: [missing]", "", "`elsewhere` does not exist"),
        ("train: valid/images\nnames: [missing]", "", "--split"),
        ("val: valid/images", "", "names"),
    ],
)
def test_invalid_dataset_is_rejected_with_its_cause(manifest_text, label_text, expected_error, stub_model):
    assert expected_error in run_expecting_error("eval", "--model", stub_model, save_dataset(manifest_text, label_text))

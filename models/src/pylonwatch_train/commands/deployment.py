"""The commands that export, convert and measure trained networks."""

from argparse import Namespace

import cv2
import numpy as np

from pylonwatch_train import weights
from pylonwatch_train.data import split
from pylonwatch_train.data.image_cache import load_pyramids
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.errors import InputError
from pylonwatch_train.evaluation import calibration, grad_cam, report
from pylonwatch_train.evaluation.binary import DetectorCli
from pylonwatch_train.networks import registry
from pylonwatch_train.onnx_tools import check, export, files, quantise, runtime
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training.validation import Validator


def export_model(options: Namespace) -> None:
    """Write weights as a model directory, with thresholds chosen on validation images."""
    checkpoints = [weights.load(file) for file in options.weights]
    stems = [checkpoint.recipe.file_stem for checkpoint in checkpoints]
    if len(set(stems)) < len(stems):
        raise InputError(
            f"weights have duplicate output names ({', '.join(stems)}); export them separately"
        )
    for checkpoint in checkpoints:
        data_sets = split.load_data_sets(
            options.data, checkpoint.recipe.names, validation_only=True
        )
        validator = Validator(data_sets, checkpoint.recipe)
        thresholds = validator.choose_thresholds(checkpoint.network)
        file = export.export(checkpoint, thresholds, options.out)
        print(file, "thresholds", files.metadata(files.read(file), "thresholds"))
        untuned_names = [
            name for name in checkpoint.recipe.exported_names if name not in thresholds
        ]
        if untuned_names:
            print(f"  not tuned, as no validation image contains them: {', '.join(untuned_names)}")


def calibrate_model(options: Namespace) -> None:
    """Recompute a model directory's defect thresholds with the pylonwatch binary."""
    thresholds = calibration.calibrate_thresholds(options.binary, options.model, options.data)
    print("thresholds", thresholds)


def quantise_models(options: Namespace) -> None:
    """Write INT8 copies of ONNX models, and compare latency and scores with the originals."""
    data_sets = split.load_data_sets(options.data)
    for model_path in options.graphs:
        output_path = options.out / model_path.name
        score_drift = quantise.quantise_model(model_path, data_sets, output_path)
        float_ms, int8_ms = runtime.measure_median_ms([model_path, output_path], options.threads)
        print(
            f"{output_path}: {float_ms:.1f} ms before, {int8_ms:.1f} ms now; "
            f"top scores move by {score_drift:.3f}"
        )


def check_models(options: Namespace) -> None:
    """Check ONNX models against TensorRT's limits."""
    errors = [
        f"{model_path}: {error}"
        for model_path in options.graphs
        for error in check.find_tensorrt_errors(files.read(model_path))
    ]
    if errors:
        raise InputError("\n".join(["TensorRT would reject these models", *errors]))
    print("no faults found")


def benchmark_models(options: Namespace) -> None:
    """Measure ONNX models' latency on ONNX Runtime's CPU provider, also relative to the first."""
    medians = runtime.measure_median_ms(options.graphs, options.threads)
    for model_path, median in zip(options.graphs, medians, strict=True):
        print(f"{model_path}: {median:.1f} ms, {median / medians[0]:.1%}")


def print_network_sizes(_options: Namespace) -> None:
    """Print each network's parameters and GFLOPs."""
    print("| Network | Million parameters | GFLOPs at 640x640 | Input | GFLOPs |")
    print("|---|---|---|---|---|")
    for name, recipe in RECIPES.items():
        paper_size = registry.measure_size(recipe, registry.PAPER_INPUT_SIZE)
        recipe_size = registry.measure_size(recipe, recipe.input_size)
        width, height = recipe.input_size
        print(
            f"| {name} | {paper_size.million_parameters:.2f} | {paper_size.gflops:.1f} "
            f"| {width}x{height} | {recipe_size.gflops:.2f} |"
        )


def print_report(options: Namespace) -> None:
    """Measure accuracy and alarm rates on test images, with the pylonwatch binary."""
    detector = DetectorCli(options.binary, options.model)
    for line in report.generate_report(detector, options.data, options.split):
        print(line, flush=True)


def write_heat_maps(options: Namespace) -> None:
    """Draw Grad-CAM heat maps: the regions of each image that raise a network's scores."""
    checkpoint = weights.load(options.weights)
    options.out.mkdir(parents=True, exist_ok=True)
    for path, pyramid in zip(options.images, load_pyramids(options.images, None), strict=True):
        image = LabelledImage(path, pyramid[0], np.zeros((0, 5), np.float32))
        heat, score = grad_cam.compute_heat_map(checkpoint, image, options.class_name)
        output_path = options.out / f"{path.name}.heat-map.jpg"
        overlay = grad_cam.draw_heat_map(image.image, heat)
        cv2.imwrite(str(output_path), cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR))
        print(f"{output_path}: best score {score:.2f}")

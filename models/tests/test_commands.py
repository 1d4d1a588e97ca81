import re
from dataclasses import replace

import cv2
import pytest
import torch
from synthetic_data import SHIPPED_DIRECTORY

from pylonwatch_train import weights
from pylonwatch_train.cli import main
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.onnx_tools import files
from pylonwatch_train.recipes import RECIPES, BatchSpec
from pylonwatch_train.training import run
from pylonwatch_train.training.run import Run

FINE_TUNE_COMMAND = (
    "fine-tune start.safetensors --data synthetic --minutes 0.02 --reports 3 --out run"
)


def run_cli(command_line):
    main([*command_line.split(), "--threads", "1"])


@pytest.fixture(autouse=True)
def _prepare_working_directory(data_directory, monkeypatch):
    """A working directory with synthetic data and weights of a small-batch inspector."""
    small_recipe = replace(
        RECIPES["inspector"], input_size=(64, 64), batch_spec=BatchSpec((64, 64), mosaic_count=2)
    )
    monkeypatch.setitem(RECIPES, "inspector", small_recipe)
    monkeypatch.setattr(run, "MINED_WINDOW_COUNT", 8)
    monkeypatch.chdir(data_directory.parent)
    weights.save(
        weights.Checkpoint(small_recipe, build_network(small_recipe), [{}]),
        data_directory.parent / "start.safetensors",
    )


def test_fine_tune_export_quantise_and_check(tmp_path, capsys):
    run_cli(f"{FINE_TUNE_COMMAND} --freeze-stem --bfloat16")
    before, after = map(weights.load, ["start.safetensors", "run/weights.safetensors"])
    torch.testing.assert_close(before.network.stem.state_dict(), after.network.stem.state_dict())
    assert not torch.equal(before.network.scores.weight, after.network.scores.weight)
    assert (tmp_path / "run/curves.png").exists()

    run_cli("average start.safetensors run/weights.safetensors --out mean")
    expected_bias = (before.network.scores.bias + after.network.scores.bias) / 2
    averaged = weights.load(tmp_path / "mean/weights.safetensors")
    torch.testing.assert_close(averaged.network.scores.bias, expected_bias)

    run_cli("export run/weights.safetensors --data synthetic --out model")
    run_cli("quantise model/inspector.onnx --data synthetic --out int8")
    run_cli("check model/inspector.onnx int8/inspector.onnx")
    assert "no faults found" in capsys.readouterr().out
    quantised = files.read(tmp_path / "int8/inspector.onnx")
    assert "QuantizeLinear" in {node.op_type for node in quantised.graph.node}
    assert len(files.metadata(quantised, "provenance")["training"]) == 2


def test_rml_yolo_trains_on_frames_and_crops(tmp_path, monkeypatch, untrained_teacher):
    batch_spec = BatchSpec((64, 64), frame_count=1, mosaic_count=1)
    small_recipe = replace(
        RECIPES["rml-yolo"], input_size=(128, 96), string_thickness=24, batch_spec=batch_spec
    )
    monkeypatch.setitem(RECIPES, "rml-yolo", small_recipe)
    options = f"--workers 1 --batch-scale 3 --teacher {untrained_teacher}"
    run_cli(f"train rml-yolo --data synthetic --minutes 0.03 --out run {options}")
    assert "synthetic/insulator" in (tmp_path / "run/curves.csv").read_text()
    state = Run.resume(tmp_path / "run", torch.device("cpu")).state
    assert state.windows == 3 * 2 * state.steps > 0


def test_transplant_copies_matching_layers_and_fits_the_others(tmp_path, monkeypatch, capsys):
    small_recipe = replace(
        RECIPES["rml-yolo"], string_thickness=24, batch_spec=BatchSpec((64, 64), mosaic_count=2)
    )
    monkeypatch.setitem(RECIPES, "rml-yolo", small_recipe)
    source_path = SHIPPED_DIRECTORY / "insu-yolo/model.safetensors"

    def measure_unexplained_variance(step_count):
        run_cli(
            f"transplant {source_path} rml-yolo --data synthetic --steps {step_count} --out run"
        )
        return [int(percent) for percent in re.findall(r"(\d+)%", capsys.readouterr().out)]

    unfitted, fitted = measure_unexplained_variance(1), measure_unexplained_variance(40)
    source = weights.load(source_path).network
    target = weights.load(tmp_path / "run/weights.safetensors").network
    torch.testing.assert_close(target.stages[2][1].state_dict(), source.stages[2][1].state_dict())
    assert len(fitted) == 5
    # A layer that output only its source layer's mean would leave 100%.
    assert all(after < min(before / 2, 100) for before, after in zip(unfitted, fitted, strict=True))


def test_resume_restores_and_completes_an_interrupted_run(tmp_path, monkeypatch):
    interrupted_runs = []

    def interrupt(self, batch, train_batch=Run.train_batch):
        if self.state.reports:
            interrupted_runs.append(self)
            raise KeyboardInterrupt
        return train_batch(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "train_batch", interrupt)
        with pytest.raises(SystemExit, match="interrupted"):
            run_cli(FINE_TUNE_COMMAND)
    (interrupted,) = interrupted_runs
    resumed = Run.resume(tmp_path / "run", torch.device("cpu"))
    assert resumed.state == interrupted.state
    torch.testing.assert_close(resumed.network.state_dict(), interrupted.network.state_dict())
    torch.testing.assert_close(resumed.ema.state_dict(), interrupted.ema.state_dict())
    for actual, expected in zip(
        resumed.trainer.optimisers, interrupted.trainer.optimisers, strict=True
    ):
        torch.testing.assert_close(actual.state_dict()["state"], expected.state_dict()["state"])

    run_cli("resume run")
    finished = Run.resume(tmp_path / "run", torch.device("cpu")).state
    assert finished.spent >= finished.seconds > interrupted.state.spent
    assert finished.reports[0] == interrupted.state.reports[0]
    with pytest.raises(SystemExit, match="already contains a run"):
        run_cli(FINE_TUNE_COMMAND)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{FINE_TUNE_COMMAND} --shares 1 2", "one number for each of the 1 data sets"),
        (f"{FINE_TUNE_COMMAND} --teacher synthetic", "cannot read weights from .*synthetic"),
        (
            f"{FINE_TUNE_COMMAND} --teacher start.safetensors",
            "trained as 'inspector', not as 'teacher'",
        ),
        ("transplant start.safetensors rml-yolo --data synthetic --out run", "not both YOLO"),
        (
            f"average start.safetensors {SHIPPED_DIRECTORY}/fast/scout.safetensors --out run",
            "one recipe",
        ),
        ("resume synthetic", "no checkpoint.pt"),
        (f"{FINE_TUNE_COMMAND} --device cuda:99", "no device 'cuda:99'"),
        (FINE_TUNE_COMMAND.replace("synthetic", "nowhere"), "cannot read .*nowhere"),
        (
            FINE_TUNE_COMMAND.replace("start.safetensors", "synthetic/data.yaml"),
            "cannot read weights",
        ),
        (
            FINE_TUNE_COMMAND.replace("start.safetensors", "synthetic"),
            "neither scout.onnx nor model.onnx",
        ),
        (f"{FINE_TUNE_COMMAND} --pseudo-labeller start.safetensors", "finds no strings"),
        (
            "heat-map start.safetensors synthetic/images/train/00.png --class nest --out maps",
            "has broken",
        ),
        ("check synthetic/data.yaml", "as an ONNX model"),
        ("calibrate synthetic --data synthetic", "neither inspector.onnx nor model.onnx"),
        ("report --data synthetic --split train --binary ./absent", "cannot run absent"),
    ],
)
def test_invalid_arguments_exit_with_error_message(command_line, message):
    with pytest.raises(SystemExit, match=message):
        run_cli(command_line)


def test_heat_map_overlay_has_the_input_image_size(tmp_path):
    weights_path = SHIPPED_DIRECTORY / "insu-yolo/model.safetensors"
    run_cli(f"heat-map {weights_path} synthetic/images/train/00.png --out maps")
    assert cv2.imread("maps/00.png.heat-map.jpg").shape == (96, 128, 3)


def test_data_without_network_classes_is_rejected(data_directory):
    for file in data_directory.glob("labels/train/*"):
        file.write_text(file.read_text().splitlines()[0])
    with pytest.raises(SystemExit, match="no training image has a label that inspector learns"):
        run_cli(FINE_TUNE_COMMAND)

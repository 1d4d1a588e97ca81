from pathlib import Path

import pytest
import torch
from synthetic_data import write_data_set

from pylonwatch_train import weights
from pylonwatch_train.cli import limit_threads
from pylonwatch_train.networks import transformer
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.recipes import RECIPES


@pytest.fixture(autouse=True)
def _make_deterministic() -> None:
    limit_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def data_directory(tmp_path: Path) -> Path:
    return write_data_set(tmp_path / "synthetic")


@pytest.fixture(autouse=True)
def _use_tiny_transformer(request):
    """A backbone with a quarter of the teacher's FLOPs and the same architecture."""
    with pytest.MonkeyPatch.context() as patch:
        if "shipped" not in request.node.name:
            patch.setattr(transformer, "SMALL_BACKBONE", "vit_tiny_patch16_224")
        yield


@pytest.fixture
def untrained_teacher(tmp_path_factory):
    recipe = RECIPES["teacher"]
    file = tmp_path_factory.mktemp("teacher") / "weights.safetensors"
    weights.save(weights.Checkpoint(recipe, build_network(recipe), []), file)
    return file

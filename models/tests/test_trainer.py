import pytest
import torch
from synthetic_data import draw_synthetic_image

from pylonwatch_train.data.batches import Batch, to_label_tensor, to_network_input
from pylonwatch_train.labels import Sample, to_output_classes
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training.distillation import DistillationLoss
from pylonwatch_train.training.trainer import Trainer

CPU = torch.device("cpu")


def make_synthetic_batch(recipe, class_mask=True):
    images = [draw_synthetic_image(0), draw_synthetic_image(1)]
    samples = [
        Sample(image.image, to_output_classes(image.labels, recipe.names)) for image in images
    ]
    pixels = torch.stack([torch.from_numpy(image.image) for image in images])
    return Batch(pixels, to_label_tensor(samples), torch.full((2, len(recipe.names)), class_mask))


@pytest.mark.parametrize("name", ["inspector", "insu-yolo", "rml-yolo"])
def test_training_step_copies_no_values_to_host(name, untrained_teacher):
    """A CUDA graph cannot copy values to the host. The meta device has none, so it fails too."""
    recipe = RECIPES[name]
    network = build_network(recipe)
    distillation = DistillationLoss(untrained_teacher, network, recipe).to("meta")
    trainer = Trainer(network.to("meta"), distillation, recipe, CPU, bfloat16=False, compiled=False)
    # PyTorch's fused AdamW does not run on that device.
    trainer.optimisers.pop()
    trainer._optimizer_step(*(tensor.to("meta") for tensor in make_synthetic_batch(recipe)))
    assert all(parameter.grad is not None for parameter in trainer.layers.parameters())


def test_student_learns_teacher_scores_without_labels(untrained_teacher):
    recipe = RECIPES["inspector"]
    network, batch = build_network(recipe), make_synthetic_batch(recipe, class_mask=False)
    batch.labels.zero_()
    distillation = DistillationLoss(untrained_teacher, network, recipe)
    distillation.teacher.scores.weight.zero_()
    distillation.teacher.scores.bias.copy_(torch.tensor([0.0, -9, 3, -9]))
    trainer = Trainer(network, distillation, recipe, CPU, bfloat16=False, compiled=False)
    for _ in range(15):
        trainer.train_step(batch, learning_rate=0.03)
    broken, flashover, missing = (
        network(to_network_input(batch.pixels)).logits.sigmoid().mean((0, 2))
    )
    assert flashover > 0.5 > 0.05 > max(broken, missing)

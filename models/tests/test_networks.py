import math
from copy import deepcopy

import pytest
import torch
from synthetic_data import CONVOLUTIONAL_RECIPES, draw_synthetic_image
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

from pylonwatch_train.data.batches import to_image_tensor, to_label_tensor
from pylonwatch_train.labels import IGNORED, Sample, to_output_classes
from pylonwatch_train.metrics import compute_curves
from pylonwatch_train.networks.insu_blocks import Carafe
from pylonwatch_train.networks.layer_norm import decompose_layer_norms
from pylonwatch_train.networks.registry import PAPER_INPUT_SIZE, build_network, measure_size
from pylonwatch_train.networks.rml_blocks import TSFF, RFCAConv
from pylonwatch_train.networks.single_scale_head import shift_boxes
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training import depthwise
from pylonwatch_train.training.inference import detect_images
from pylonwatch_train.training.iou import ciou_loss, siou_loss
from pylonwatch_train.training.loss import compute_detection_loss
from pylonwatch_train.training.optimisers import create_optimisers, orthogonalise_matrices

CPU = torch.device("cpu")


# Insu-YOLO's 9.2 MB of half-precision weights are 4.6 million parameters.
@pytest.mark.parametrize(
    ("name", "parameters", "gflops"),
    [
        ("yolov8n", 3.00, 8.1),
        ("yolov8n+gsconv", 5.7 / 2, 7.6),
        ("yolov8n+carafe", 6.5 / 2, 8.6),
        ("yolov8n+gsconv+carafe", 5.9 / 2, 8.0),
        # The paper's 7.2 MB is too small for a block that adds 1.3 GFLOPs at stride 32.
        ("yolov8n+gsconv+carafe+simcspsppf", None, 9.3),
        ("insu-yolo", 4.6, 13.8),
        ("yolov8n+rfcaconv", 3.03, None),
        ("yolov8n+msfenet", 2.90, None),
        ("yolov8n+lmshead", 2.44, None),
        ("yolov8n+msfenet+lmshead", 2.48, None),
        ("rml-yolo", 2.51, None),
    ],
)
def test_sizes_match_the_papers(name, parameters, gflops):
    size = measure_size(RECIPES[name], PAPER_INPUT_SIZE)
    assert parameters is None or size.million_parameters == pytest.approx(parameters, rel=0.05)
    assert gflops is None or size.gflops == pytest.approx(gflops, rel=0.05)


@pytest.mark.parametrize("recipe", CONVOLUTIONAL_RECIPES.values(), ids=CONVOLUTIONAL_RECIPES)
def test_each_network_overfits_a_few_images(recipe):
    originals = map(draw_synthetic_image, range(3))
    samples = [
        Sample(original.image, to_output_classes(original.labels, recipe.names))
        for original in originals
    ]
    pixels = [sample.image for sample in samples]
    images = to_image_tensor(pixels, CPU)
    labels = to_label_tensor(samples)
    network = build_network(recipe).to(memory_format=torch.channels_last)
    step_count = 50
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for step in range(step_count):
        network.zero_grad()
        class_mask = torch.ones(1, len(recipe.names), dtype=torch.bool)
        compute_detection_loss(network(images), labels, class_mask, recipe.box_loss).backward()
        optimiser.param_groups[0]["lr"] = 4e-3 * min(1, 2 - 2 * step / step_count)
        optimiser.step()
    torch.optim.swa_utils.update_bn([images], network)

    detections = detect_images(network.eval(), pixels, recipe.nms_iou)
    summaries = compute_curves([sample.labels for sample in samples], detections, recipe.names)
    has_high_ap = {name: summary.ap50 > 90 for name, summary in summaries.items()}
    assert has_high_ap == dict.fromkeys(recipe.names, True)


@pytest.mark.parametrize("shape", [(16, 24), (48, 16)])
def test_orthogonalised_singular_values_are_near_one(shape):
    matrices = torch.stack([50 * torch.randn(shape), torch.randn(shape)])
    values = torch.linalg.svdvals(orthogonalise_matrices(matrices))
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("name", ["inspector", "teacher"])
def test_muon_and_adamw_partition_the_trainable_parameters(name):
    network = build_network(RECIPES[name])
    optimisers = create_optimisers(network, 0.0, network.get_lr_factors())
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    actual_ids = [id(parameter) for group in groups for parameter in group["params"]]
    expected_ids = [id(parameter) for parameter in network.parameters() if parameter.requires_grad]
    assert sorted(actual_ids) == sorted(expected_ids)


@pytest.mark.parametrize(
    ("label", "class_mask", "has_loss"),
    [
        ([0, 0, 0, 0, IGNORED], True, True),
        ([0, 0, 32, 32, IGNORED], True, False),
        ([0, 0, 0, 0, IGNORED], False, False),
    ],
)
def test_ignored_regions_and_masked_classes_have_zero_loss(label, class_mask, has_loss):
    predictions = build_network(RECIPES["inspector"]).eval()(torch.rand(1, 3, 32, 32))
    labels = torch.tensor([[label]]).float()
    loss = compute_detection_loss(predictions, labels, torch.tensor([[class_mask] * 3]), "ciou")
    assert (loss > 0) == has_loss


def test_ciou_matches_torchvision():
    corners = torch.rand(2, 50, 2, 2, generator=torch.Generator().manual_seed(0))
    predicted, target = (10 * corners).cumsum(dim=2).flatten(2)
    torch.testing.assert_close(
        ciou_loss(predicted, target), complete_box_iou_loss(predicted, target)
    )


def test_siou_matches_paper_equations():
    predicted, target = torch.tensor([[0.0, 0, 4, 4], [1, 2, 7, 6]])
    angle = 1 - 2 * math.sin(math.asin(2 / math.hypot(2, 2)) - math.pi / 4) ** 2
    distance = sum(
        1 - math.exp(-(2 - angle) * (2 / enclosing_side) ** 2) for enclosing_side in (7, 6)
    )
    shape = (1 - math.exp(-2 / 6)) ** 4
    assert siou_loss(predicted, target) == pytest.approx(1 - 6 / 34 + (distance + shape) / 2)


def test_shifted_box_keeps_its_size_and_can_exclude_its_cell():
    shifted = shift_boxes(torch.tensor([[1.0, 9, 3, 9]]), max_shift=8)
    assert shifted.tolist() == [[-3, 9, 7, 9]]


def test_carafe_equals_its_definition():
    block, x = Carafe(6), torch.randn(2, 6, 5, 7)
    kernels = functional.pixel_shuffle(block.kernels(x), 2).softmax(dim=1)
    patches = functional.unfold(x, 5, padding=2).reshape(2, 6 * 25, 5, 7)
    patches = functional.interpolate(patches, scale_factor=2).reshape(2, 6, 25, 10, 14)
    torch.testing.assert_close(block(x), (patches * kernels[:, None]).sum(dim=2))


def test_tsff_merges_its_four_convolutions_exactly():
    block, x = TSFF(4, 8, 16), torch.randn(1, 12, 9, 13)
    torch.testing.assert_close(
        block._convolve_contexts(x), sum(layer(x) for layer in block.contexts)
    )


@pytest.mark.parametrize(
    ("kernel_size", "stride", "depth_multiplier"), [(5, 1, 1), (5, 2, 1), (3, 2, 1), (3, 2, 9)]
)
def test_fast_depthwise_gradients_match_pytorch(kernel_size, stride, depth_multiplier):
    reference = torch.nn.Conv2d(
        4, 4 * depth_multiplier, kernel_size, stride, kernel_size // 2, groups=4
    )
    fast, x = deepcopy(reference), torch.randn(2, 4, 10, 7, requires_grad=True)
    depthwise.replace_depthwise_layers(fast, CPU)
    assert type(fast) is not type(reference)
    actual, expected = (
        torch.autograd.grad(layer(x).square().sum(), [x, *layer.parameters()])
        for layer in (fast, reference)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_rfcaconv_equals_its_definition():
    block, x = RFCAConv(4, 6), torch.randn(2, 4, 10, 14)
    spread = functional.pixel_shuffle(block.taps(x), 3)
    pooled = torch.cat([spread.mean(dim=3), spread.mean(dim=2)], dim=2)[..., None]
    rows, columns = block.squeeze(pooled).split([15, 21], dim=2)
    gated = spread * block.row_gate(rows).sigmoid() * block.column_gate(columns.mT).sigmoid()
    convolved = functional.conv2d(gated, block.exit[0].weight.reshape(6, 4, 3, 3), stride=3)
    torch.testing.assert_close(block(x), block.exit[1:](convolved))


@pytest.mark.parametrize("standard_deviation", [0, 0.003, 5])
def test_decomposed_layer_norm_matches_the_original_in_half_precision(standard_deviation):
    norm = build_network(RECIPES["reviewer"]).stem[1]
    torch.nn.init.normal_(norm.weight)
    torch.nn.init.normal_(norm.bias)
    maps = standard_deviation * torch.randn(2, len(norm.weight), 5, 7)
    expected = norm(maps)
    decompose_layer_norms(norm)
    torch.testing.assert_close(norm.eval()(maps), expected)
    torch.testing.assert_close(norm.half()(maps.half()).float(), expected, atol=0.02, rtol=0.01)

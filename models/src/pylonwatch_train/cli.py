"""The `pylonwatch-train` command's arguments."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import torch

from pylonwatch_train.commands import deployment, training
from pylonwatch_train.errors import InputError
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training.run import DEFAULT_REPORT_COUNT


def parse_positive_float(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"{text} is not a positive number")
    return value


def parse_non_negative_int(text: str) -> int:
    value = int(text)
    if value < 0:
        raise ArgumentTypeError(f"{text} is negative")
    return value


def parse_positive_int(text: str) -> int:
    parse_positive_float(text)
    return int(text)


def build_training_parser() -> ArgumentParser:
    """The options that `train` and `fine-tune` have in common."""
    parser = ArgumentParser(add_help=False)
    parser.add_argument(
        "--minutes", type=parse_positive_float, required=True, help="the training time"
    )
    parser.add_argument("--learning-rate", type=parse_positive_float, help="the peak learning rate")
    parser.add_argument("--seed", type=parse_non_negative_int, default=0)
    parser.add_argument(
        "--freeze-stem", action="store_true", help="freeze the early layers: faster"
    )
    parser.add_argument(
        "--bfloat16", action="store_true", help="mixed precision: faster on supporting hardware"
    )
    parser.add_argument(
        "--compile", action="store_true", help="faster after a slow start; needs a C++ compiler"
    )
    parser.add_argument(
        "--shares",
        type=parse_positive_float,
        nargs="+",
        default=[],
        help="a sampling weight for each data set",
    )
    parser.add_argument("--teacher", type=Path, help="the weights of a trained `teacher`")
    parser.add_argument(
        "--pseudo-labeller", type=Path, help="weights that add missing string labels"
    )
    parser.add_argument(
        "--crop-side",
        type=int,
        choices=range(96, 321, 32),
        help="train an inspector or teacher on single crops of this size: faster on a CPU",
    )
    parser.add_argument("--cache", type=Path, help="the cache directory for decoded images")
    parser.add_argument(
        "--reports",
        type=parse_positive_int,
        default=DEFAULT_REPORT_COUNT,
        help="how many times to validate, save and mine hard negatives",
    )
    parser.add_argument(
        "--batch-scale",
        type=parse_positive_int,
        default=1,
        help="multiplies the batch size; try 8 on a GPU",
    )
    return parser


def build_parser() -> ArgumentParser:
    data_parser = ArgumentParser(add_help=False)
    data_parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="data.yaml files, or their directories"
    )
    output_parser = ArgumentParser(add_help=False)
    output_parser.add_argument("--out", type=Path, required=True, help="the output directory")
    device_parser = ArgumentParser(add_help=False)
    device_parser.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda if available)")
    device_parser.add_argument(
        "--workers", type=parse_non_negative_int, default=0, help="data loader processes"
    )
    binary_parser = ArgumentParser(add_help=False)
    binary_parser.add_argument(
        "--binary", type=Path, default="pylonwatch", help="the path of the pylonwatch binary"
    )
    training_parsers = (data_parser, output_parser, build_training_parser(), device_parser)

    root = ArgumentParser(prog="pylonwatch-train", description="Train and export defect models.")
    subparsers = root.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, action: Callable[[Namespace], None], *parents: ArgumentParser
    ) -> ArgumentParser:
        summary = action.__doc__
        parser = subparsers.add_parser(name, parents=parents, help=summary, description=summary)
        parser.add_argument(
            "--threads", type=parse_non_negative_int, default=0, help="CPU threads (default: all)"
        )
        parser.set_defaults(action=action)
        return parser

    command = add_command("train", training.train_network, *training_parsers)
    command.add_argument("recipe", choices=RECIPES)

    command = add_command("resume", training.resume_run, device_parser)
    command.add_argument("run", type=Path, help="the run directory")

    command = add_command("fine-tune", training.fine_tune_model, *training_parsers, binary_parser)
    command.add_argument("weights", type=Path, help="a model directory, or one .safetensors file")

    command = add_command("transplant", training.transfer_backbone, data_parser, output_parser)
    command.add_argument("weights", type=Path, help="the source network's .safetensors file")
    command.add_argument("recipe", choices=RECIPES)
    command.add_argument(
        "--steps",
        type=parse_non_negative_int,
        default=200,
        help="optimiser steps for the layers that differ",
    )

    command = add_command("average", training.average_weights, output_parser)
    command.add_argument("weights", type=Path, nargs="+")

    command = add_command("export", deployment.export_model, data_parser, output_parser)
    command.add_argument("weights", type=Path, nargs="+")

    command = add_command("calibrate", deployment.calibrate_model, data_parser, binary_parser)
    command.add_argument("model", type=Path, help="a model directory")

    command = add_command("quantise", deployment.quantise_models, data_parser, output_parser)
    command.add_argument("graphs", type=Path, nargs="+")

    command = add_command("check", deployment.check_models)
    command.add_argument("graphs", type=Path, nargs="+")

    command = add_command("time", deployment.benchmark_models)
    command.add_argument("graphs", type=Path, nargs="+")

    add_command("sizes", deployment.print_network_sizes)

    command = add_command("heat-map", deployment.write_heat_maps, output_parser)
    command.add_argument("weights", type=Path, help="a .safetensors file")
    command.add_argument("images", type=Path, nargs="+")
    command.add_argument("--class", dest="class_name", help="the class to explain (default: any)")

    command = add_command("report", deployment.print_report, data_parser, binary_parser)
    command.add_argument("--model", help="a model name or directory (default: the built-in model)")
    command.add_argument("--split", help="a data.yaml key (default: test if present, else val)")
    return root


def limit_threads(thread_count: int) -> None:
    # OpenCV processes only small images here, where threading costs more than it saves.
    cv2.setNumThreads(0)
    if thread_count:
        torch.set_num_threads(thread_count)


def main(arguments: Sequence[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    try:
        limit_threads(options.threads)
        options.action(options)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")

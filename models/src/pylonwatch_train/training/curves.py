"""A run's progress as a table and a plot."""

import csv
from pathlib import Path

from matplotlib.figure import Figure


def write_curves(reports: list[dict[str, float]], directory: Path) -> None:
    columns = list(reports[-1])
    with (directory / "curves.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(reports)

    figure = Figure(figsize=(10, 4), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    minutes = [report["minutes"] for report in reports]
    for column in columns[1:]:
        axes = loss_axes if column == "loss" else score_axes
        axes.plot(minutes, [report.get(column) for report in reports], ".-", label=column)
    loss_axes.set(xlabel="minutes", ylabel="training loss")
    score_axes.set(xlabel="minutes", ylabel="validation AP50", ylim=(0, 101))
    if score_axes.lines:
        score_axes.legend()
    figure.savefig(directory / "curves.png")

"""Draws accuracy against training minutes, and against images a second, for gridsight and its peer.

    python benchmarks/plot.py RESULTS.jsonl docs/pictures/detectors.png [--data aquarium] [--metric ap50]

The results are what `--record` wrote in training.py and yolo_training.py. A point is the mean over seeds.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

METRICS = {"ap50": "AP50", "ap": "AP", "top1": "top-1"}
COLOURS, PEER_COLOUR = ("#2b7bd6", "#e8710a", "#1a9a6c", "#a55ad0"), "#6b6b6b"


def curves(results: list[dict], metric: str) -> dict[str, np.ndarray]:
    """For each program, rows of the budget, the measured minutes, images a second and the score."""
    runs = defaultdict(lambda: defaultdict(list))
    for one in results:
        point = (one["minutes"], one["seconds"] / 60, one["images_per_second"], one["metrics"][metric])
        runs[one["program"]][one["minutes"]].append(point)
    return {
        program: np.array([np.mean(points, axis=0) for _, points in sorted(budgets.items())])
        for program, budgets in sorted(runs.items())
    }


def draw(results: list[dict], metric: str, title: str) -> Figure:
    figure = Figure((10, 4.2), dpi=130, layout="constrained")
    by_time, by_speed = figure.subplots(1, 2, sharey=True)
    for number, (program, points) in enumerate(curves(results, metric).items()):
        budgets, minutes, speeds, scores = points.T
        colour = COLOURS[number % len(COLOURS)] if program.startswith("gridsight") else PEER_COLOUR
        by_time.plot(minutes, scores, "o-", color=colour, label=program)
        by_speed.plot(speeds, scores, "o", color=colour)
        for budget, *place in zip(budgets, speeds, scores, strict=True):
            by_speed.annotate(f"{budget:g} min", place, (6, 3), textcoords="offset points", color=colour)
    ticks = sorted({one["minutes"] for one in results})
    by_time.set(xscale="log", xlabel="minutes of training", ylabel=METRICS[metric], ylim=(0, 1))
    by_time.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    by_time.xaxis.set_minor_locator(NullLocator())
    by_time.legend(frameon=False, loc="upper left")
    fastest = max(one["images_per_second"] for one in results)
    by_speed.set(xlabel="images a second, from files to results", xlim=(0, 1.15 * fastest))
    for axes in (by_time, by_speed):
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="aquarium")
    parser.add_argument("--metric", choices=METRICS, default="ap50")
    arguments = parser.parse_args()
    recorded = map(json.loads, arguments.results.read_text().splitlines())
    results = [one for one in recorded if one["data"] == arguments.data]
    conditions = {(one["split"], one["processor"]) for one in results}
    if len(conditions) != 1:
        parser.error(
            f"needs results on {arguments.data} from one split and processor; found {sorted(conditions)}"
        )
    ((split, processor),) = conditions
    draw(results, arguments.metric, f"{arguments.data}, {split} split; {processor}").savefig(arguments.out)


if __name__ == "__main__":
    main()

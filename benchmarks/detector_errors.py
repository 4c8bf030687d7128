"""Where a trained detector loses its AP on `val`: in proposing, in naming, or in placing boxes.

    python benchmarks/detector_errors.py RUN DATA

Each row after the first scores the same detections with one kind of error put right, or with Soft-NMS.
"""

import numpy as np
import torch
from harness import argument_parser, dataset, row
from msgspec.structs import replace

from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph
from gridsight.core.geometry import pairwise_iou
from gridsight.data import scoring_data
from gridsight.metrics.detection import score_detection
from gridsight.metrics.scores import GroundTruth, ImageDetections


def nearest(found, truth):
    overlaps = np.pad(pairwise_iou(found.boxes, truth.boxes), ((0, 0), (0, 1)))
    return overlaps.argmax(axis=1), overlaps.max(axis=1) >= 0.5


def well_placed(found, truth):
    rows, hit = nearest(found, truth)
    boxes = found.boxes.copy()
    boxes[hit] = truth.boxes[rows[hit]]
    return found._replace(boxes=boxes)


def well_named(found, truth):
    """Without the detections that are on an object of another class."""
    rows, hit = nearest(found, truth)
    wrong = hit & (np.append(truth.labels, -1)[rows] != found.labels)
    return ImageDetections(*(column[~wrong] for column in found))


def without_background(found, truth):
    return ImageDetections(*(column[nearest(found, truth)[1]] for column in found))


def soft_nms(found, sigma=0.3):
    overlaps = pairwise_iou(found.boxes, found.boxes) * (found.labels[:, None] == found.labels)
    scores, waiting = found.scores.copy(), np.ones(len(overlaps), bool)
    while waiting.any():
        waiting[best := np.where(waiting, scores, -1).argmax()] = False
        scores[waiting] *= np.exp(-(overlaps[best, waiting] ** 2) / sigma)
    order = np.argsort(-scores)
    return ImageDetections(found.boxes[order], found.labels[order], scores[order])


@torch.inference_mode()
def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    arguments = parser.parse_args()
    hardware, data = Hardware.choose("cpu"), scoring_data(dataset(arguments.data), split="val")
    graph = hardware.place(load_graph(locate(arguments.run)))
    network, usual = graph.network, graph.network.settings
    truths, overlaps, detections = [], [], {usual.nms: [], 0.8: []}
    for sample in data.split:
        pixels, size = graph.card.resize.prepare(sample.path)
        scale = np.divide(size * 2, pixels.shape[1::-1] * 2, dtype=np.float32)
        with hardware.autocast():
            maps = network.shared_maps(graph.normalise(torch.tensor(pixels)[None]))
            proposals = network.propose(maps, usual.proposals)[0][0].numpy() * scale
            for overlap, results in detections.items():
                network.settings = replace(usual, nms=overlap)
                boxes, scores, labels = (column[0].numpy() for column in network.detect(maps))
                results.append(
                    ImageDetections(*(column[scores > 0] for column in (boxes * scale, labels, scores)))
                )
        truths.append(GroundTruth(sample.boxes, sample.labels, sample.ignored))
        overlaps += pairwise_iou(sample.boxes, proposals).max(axis=1).tolist()
    row(
        "proposal recall at IoU 0.5 and 0.75",
        *(f"{np.mean(np.array(overlaps) >= at):.3f}" for at in (0.5, 0.75)),
    )
    variants = {"as it is": detections[usual.nms], "Soft-NMS": map(soft_nms, detections[0.8])}
    for mend in (well_placed, well_named, without_background):
        variants[mend.__name__.replace("_", " ")] = map(mend, detections[usual.nms], truths, strict=True)
    for name, results in variants.items():
        metrics = score_detection(truths, list(results), len(data.dataset.classes)).overall
        row(name, f"AP50 {metrics['ap50']:.3f}", f"AP {metrics['ap']:.3f}")


if __name__ == "__main__":
    main()

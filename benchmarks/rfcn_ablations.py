"""The R-FCN paper's ablations on `bccd`, with ResNet-18: k, hard example mining, and how it is trained.

    python benchmarks/rfcn_ablations.py [--epochs 8] [--only NAME...]

The paper's recipe, cut down to minutes on a CPU: smaller images and anchors, narrower new layers, one image
a step, and higher rates, at which so few steps learn something. Every run has the same number of steps in
all. Scores are on `val`, of the last weights.
"""

import tempfile
from pathlib import Path

from harness import argument_parser, dataset, row, train_and_score

from gridsight.core.detector import paper_anchors

CUT_DOWN = {
    "size": 256,
    "batch_size": 1,
    "validations": 1,
    "training": "joint",
    "optimiser.rate": 0.02,
    "optimiser.backbone_share": 0.1,
    "optimiser.clip": 10,
    "schedule.warmup": 0.05,
    "detector.width": 256,
    "detector.proposal_width": 256,
    "detector.anchors": [list(shape) for shape in paper_anchors(2, 4, 8)],
}
VARIANTS = {
    "k=7": {},
    "k=3": {"detector.bins": 3},
    "k=1": {"detector.bins": 1},
    "no-mining": {"loss.mining": "false"},
    "alternating": {"training": "alternating"},
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    row("variant", "seconds", "VOC07 mAP", "AP50", "AP")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only:
            changes = (f"--set={key}={value}" for key, value in (CUT_DOWN | VARIANTS[name]).items())
            options = (
                "--model",
                "rfcn_resnet18",
                "--recipe",
                "paper",
                "--epochs",
                arguments.epochs,
                *changes,
            )
            seconds, metrics = train_and_score(dataset("bccd"), Path(scratch) / name, *options, split="val")
            row(name, f"{seconds:.0f}", *(f"{metrics[metric]:.3f}" for metric in ("voc07", "ap50", "ap")))


if __name__ == "__main__":
    main()

"""How soon gridsight reaches the validation AP that torchvision's Faster R-CNN reaches in 8 minutes.

    python benchmarks/detector_vs_faster_rcnn.py aquarium [--rates 1e-4 2e-4 4e-4] [--minutes 0.5 1 2]

Both start from ResNet-18's ImageNet weights. The peer's time is its training steps alone, and
gridsight's is the whole command.
"""

import tempfile
from pathlib import Path

from harness import GRIDSIGHT, PEERS, argument_parser, dataset, row, timed

PEER_MINUTES = 8


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-4, 2e-4, 4e-4])
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.5, 1, 2, 4])
    arguments = parser.parse_args()
    data, best = dataset(arguments.data), 0.0
    for rate in arguments.rates:
        _, (scores,) = timed(PEERS / "faster_rcnn.py", data, "--minutes", PEER_MINUTES, "--rate", rate)
        best = max(best, scores["ap"])
        row(
            f"Faster R-CNN at {rate:g}",
            f"{60 * PEER_MINUTES} s",
            f"{scores['ap50']:.3f}",
            f"{scores['ap']:.3f}",
        )
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in arguments.minutes:
            options = (
                "--model",
                "rfcn_resnet18",
                "--minutes",
                minutes,
                "--out",
                Path(scratch) / str(minutes),
            )
            seconds, (run,) = timed(*GRIDSIGHT, "train", data, *options, "--json")
            scores = run["metrics"]
            row("gridsight", f"{seconds:.0f} s", f"{scores['ap50']:.3f}", f"{scores['ap']:.3f}")
            if scores["ap"] >= best:
                print(f"{60 * PEER_MINUTES / seconds:.1f} times sooner")
                return


if __name__ == "__main__":
    main()

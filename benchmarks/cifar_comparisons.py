"""The papers' comparisons of architectures, from scratch on CIFAR-10. The full schedules need a GPU.

    python benchmarks/cifar_comparisons.py vgg|densenet [--data cifar10] [--epochs N] [--keep DIR]

`vgg` is configurations A to E, LRN and the 5x5 ablation, with VGG's recipe on 32-pixel crops. `densenet` is
DenseNets against ResNets of about the same sizes, all with the DenseNet paper's recipe. With `--keep`, a
stopped comparison goes on where it was.
"""

import tempfile
from pathlib import Path

from harness import argument_parser, row, train_and_score

from gridsight.networks import build

COMPARISONS = {
    "vgg": ["vgg11", "vgg11_lrn", "vgg13", "vgg13_5x5", "vgg16_c", "vgg16", "vgg19"],
    "densenet": [
        *("densenet_bc_58_12", "resnet_20_1"),
        *("densenet_bc_100_12", "densenet_40_12", "resnet_56_1"),
        *("densenet_bc_100_18", "resnet_110_1"),
    ],
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("comparison", choices=COMPARISONS)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--epochs", type=int, help="by default, the paper's")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    arguments = parser.parse_args()
    options = ["--recipe", "paper", "--weights", "none", "--size", 32, "--resume"]
    options += ["--epochs", arguments.epochs] if arguments.epochs else []
    row("model", "parameters", "seconds", "test error, %")
    with tempfile.TemporaryDirectory() as scratch:
        for model in COMPARISONS[arguments.comparison]:
            out = (arguments.keep or Path(scratch)) / model
            seconds, metrics = train_and_score(arguments.data, out, "--model", model, *options)
            parameters = sum(weights.numel() for weights in build(model, 10, size=32).parameters())
            row(model, f"{parameters:,}", f"{seconds:.0f}", f"{100 * (1 - metrics['top1']):.2f}")


if __name__ == "__main__":
    main()

"""A DenseNet from scratch on CIFAR-10 with the paper's recipe shortened, and its feature-reuse heat map.

python benchmarks/densenet_cifar.py --out DIR [--data cifar10] [--model densenet_40_12] [--epochs N]
"""

from pathlib import Path

from harness import GRIDSIGHT, argument_parser, row, timed, train_and_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--model", default="densenet_40_12")
    parser.add_argument("--epochs", type=int, default=10, help="the paper has 300")
    arguments = parser.parse_args()
    options = ("--model", arguments.model, "--recipe", "paper", "--epochs", arguments.epochs, "--resume")
    seconds, metrics = train_and_score(arguments.data, arguments.out, *options)
    timed(*GRIDSIGHT, "explain", arguments.out, "--out", arguments.out / "feature-reuse.png", "--json")
    row(
        arguments.model, f"{arguments.epochs} epochs", f"{seconds / 60:.1f} minutes", f"{metrics['top1']:.4f}"
    )


if __name__ == "__main__":
    main()

"""What a tuned PyTorch loop and `gridsight train` each reach in the same minutes.

    python benchmarks/classifier_vs_peers.py flowers [--minutes 1 5] [--rates 1e-4 3e-4] [--seeds 0 1]

Both start from DenseNet-121's ImageNet weights. The peer's time is its training steps alone, and
gridsight's is the whole command.
"""

import tempfile
from pathlib import Path

from harness import PEERS, argument_parser, dataset, row, timed, train_and_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 5])
    parser.add_argument("--rates", type=float, nargs="*", default=[1e-4, 3e-4])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = dataset(arguments.data)
        for minutes in arguments.minutes:
            for rate in arguments.rates:
                _, (result,) = timed(PEERS / "classifier_loop.py", data, "--minutes", minutes, "--rate", rate)
                row(arguments.data, f"the loop at {rate:g}", f"{60 * minutes:.0f} s", f"{result['top1']:.3f}")
            for seed in arguments.seeds:
                out = Path(scratch) / f"{minutes}-{seed}"
                seconds, metrics = train_and_score(data, out, "--minutes", minutes, "--seed", seed)
                row(arguments.data, f"gridsight, seed {seed}", f"{seconds:.0f} s", f"{metrics['top1']:.3f}")


if __name__ == "__main__":
    main()

"""`gridsight train` beside a probe on DINOv2's features and a tuned PyTorch loop: top-1 on `val`.

    python benchmarks/classifier_vs_peers.py flowers [--minutes 1 5] [--rates 1e-4 3e-4] [--seeds 0 1]

The probe's seconds and gridsight's are the whole process. The loop fine-tunes DenseNet-121 at each of
`--rates`, and its seconds are its training steps alone. `--rates` or `--seeds` with no value skips that side.
"""

import tempfile
from pathlib import Path

from harness import PEERS, argument_parser, dataset, processor, row, timed, train_and_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 5])
    parser.add_argument("--rates", type=float, nargs="*", default=[1e-4, 3e-4])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    arguments = parser.parse_args()
    data = dataset(arguments.data)

    def report(program: str, seconds: float, result: dict) -> None:
        row(arguments.data, program, f"{seconds:.0f} s", f"{result['top1']:.3f}")

    print(processor())
    seconds, (result,) = timed(PEERS / "dinov2_probe.py", data)
    report(f"the probe, at C = {result['C']:g}", seconds, result)
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in arguments.minutes:
            for rate in arguments.rates:
                _, (result,) = timed(PEERS / "classifier_loop.py", data, "--minutes", minutes, "--rate", rate)
                report(f"the loop at {rate:g}", 60 * minutes, result)
            for seed in arguments.seeds:
                out, options = Path(scratch) / f"{minutes}-{seed}", ("--minutes", minutes, "--seed", seed)
                report(f"gridsight, seed {seed}", *train_and_score(data, out, *options, split="val"))


if __name__ == "__main__":
    main()

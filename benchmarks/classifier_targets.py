"""The classifier's accuracy with no option but `--minutes`, beside its targets: top-1 on `val`.

    python benchmarks/classifier_targets.py [flowers:1 grocery:2 flowers:2:speed ...] [--seeds 0 1]

A case is DATA:MINUTES, or DATA:MINUTES:speed for `--prefer speed`. With no case, all are run, which takes
half an hour for each seed. Seconds are the whole process, and the speed is the one that `train` prints.
"""

import statistics
import tempfile

from harness import GRIDSIGHT, argument_parser, dataset, processor, row, timed

from gridsight.artifacts.locate import locate

TARGETS = {
    "flowers:1": 0.965,
    "textures:2": 0.955,
    "grocery:2": 0.88,
    "letters:1": 0.845,
    "flowers:2:speed": 0.93,
    "flowers:5": 0.975,
    "grocery:5": 0.92,
    "letters:5": 0.96,
}


def measure(case: str, seed: int) -> float:
    name, minutes, prefer, *_ = [*case.split(":"), "accuracy"]
    data, options = dataset(name), ("--minutes", minutes, "--prefer", prefer, "--seed", seed)
    with tempfile.TemporaryDirectory() as out:
        seconds, (run,) = timed(*GRIDSIGHT, "train", data, "--out", out, "--json", *options)
        _, (evaluation,) = timed(*GRIDSIGHT, "eval", out, data, "--split", "val", "--json")
        card = locate(out).card
    top1, speed = evaluation["metrics"]["top1"], run["images_per_second"] or 0
    network = f"{card.architecture} at {card.resize.size}"
    row(case, f"seed {seed}", network, f"{seconds:.0f} s", f"{speed:.0f} images/s", f"{top1:.3f}")
    return top1


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    arguments = parser.parse_args()
    print(processor())
    for case in arguments.cases:
        mean = statistics.mean(measure(case, seed) for seed in arguments.seeds)
        row(case, "mean", "", "", f"target {TARGETS.get(case, 'none')}", f"{mean:.3f}")


if __name__ == "__main__":
    main()

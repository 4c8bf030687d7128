"""A training step beside a tuned torchvision loop, on a GPU if there is one.

    python benchmarks/step_speed.py [MODEL:BATCH...] [--peers eager memory_efficient compiled]

The forms take turns for several rounds, and each keeps its fastest, since a shared machine's speed drifts.
Memory is what the process gains after the network is built, which includes gradients and momenta.
"""

from operator import itemgetter

from harness import PEERS, argument_parser, row, timed


def fastest_rounds(model: str, batch: str, forms: list[str], steps: int, rounds: int) -> dict[str, dict]:
    """By form. The first step is the first round's, which no cache of compiled code has helped."""
    runs = {form: [] for form in forms}
    for form in forms * rounds:
        runs[form] += timed(PEERS / "training_step.py", model, batch, form, "--steps", steps)[1]
    return {
        form: max(each, key=itemgetter("images_per_second")) | {"first_step": each[0]["first_step"]}
        for form, each in runs.items()
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=["densenet121:16", "densenet_bc_100_12:64"])
    parser.add_argument("--peers", nargs="+", default=["eager", "memory_efficient", "compiled"])
    parser.add_argument("--ours", nargs="+", default=["gridsight"], help="also: gridsight-compiled")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    row("model", "batch", "form", "images/s", "times the best peer", "extra MB", "first step, s")
    for case in arguments.cases:
        model, batch = case.split(":")
        peers = [
            form for form in arguments.peers if form != "memory_efficient" or model.startswith("densenet")
        ]
        results = fastest_rounds(model, batch, [*peers, *arguments.ours], arguments.steps, arguments.rounds)
        best = max(results[form]["images_per_second"] for form in peers)
        for form, result in results.items():
            speed, megabytes, first = (
                result[key] for key in ("images_per_second", "megabytes", "first_step")
            )
            row(
                model, batch, form, f"{speed:.1f}", f"{speed / best:.2f}", f"{megabytes:,.0f}", f"{first:.1f}"
            )


if __name__ == "__main__":
    main()

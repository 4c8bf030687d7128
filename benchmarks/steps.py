"""A training step beside a tuned torchvision loop, on a GPU if there is one.

    python benchmarks/steps.py [MODEL:BATCH...] [--peers eager memory_efficient compiled]

Memory is what the process gains after the network is built, which includes gradients and momenta.
"""

import argparse

from harness import PEERS, row, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["densenet121:16", "densenet_bc_100_12:64"])
    parser.add_argument("--peers", nargs="+", default=["eager", "memory_efficient", "compiled"])
    parser.add_argument("--ours", nargs="+", default=["gridsight"], help="also: gridsight-compiled")
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()
    row("model", "batch", "form", "images/s", "times the best peer", "extra MB", "first step, s")
    for case in arguments.cases:
        model, batch = case.split(":")
        peers = [
            form for form in arguments.peers if form != "memory_efficient" or model.startswith("densenet")
        ]
        results = {
            form: timed(PEERS / "training_step.py", model, batch, form, "--steps", arguments.steps)[1][0]
            for form in (*peers, *arguments.ours)
        }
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

"""The share of a training step that the optimiser's update takes, in real runs that are stopped early.

python benchmarks/update_share.py flowers flowers:densenet121 aquarium --avx2
"""

import tempfile
import time

from harness import argument_parser, dataset, processor, row

import gridsight

UNTIMED_STEPS = 3


class Stopwatch(gridsight.Callback):
    def __init__(self, steps):
        self.steps, self.updates, self.ends = steps, [], []

    def on_train_start(self, trainer):
        update = trainer.optimizer.step

        def timed_update():
            started = time.perf_counter()
            update()
            self.updates.append(time.perf_counter() - started)

        trainer.optimizer.step = timed_update

    def on_step(self, trainer, step):
        self.ends.append(time.perf_counter())
        if step.number == UNTIMED_STEPS + self.steps:
            self.model = trainer.task.card.architecture
            trainer.stop()


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="+", metavar="DATA[:MODEL]")
    parser.add_argument("--steps", type=int, default=12)
    arguments = parser.parse_args()
    print(processor())
    row("data", "model", "step, ms", "update, ms", "share")
    for case in arguments.cases:
        name, _, model = case.partition(":")
        watch = Stopwatch(arguments.steps)
        with tempfile.TemporaryDirectory() as out:
            gridsight.train(dataset(name), model=model or None, epochs=10, out=out, callbacks=[watch])
        step = (watch.ends[-1] - watch.ends[UNTIMED_STEPS - 1]) / arguments.steps
        update = sum(watch.updates[UNTIMED_STEPS:]) / arguments.steps
        row(name, watch.model, f"{1000 * step:.0f}", f"{1000 * update:.0f}", f"{update / step:.0%}")


if __name__ == "__main__":
    main()

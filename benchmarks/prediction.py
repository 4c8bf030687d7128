"""From files to answers as whole processes with warm caches, beside timm and a hand-written pipeline.

python benchmarks/prediction.py [MODEL...] [--repeats 3]
"""

import argparse
import statistics
import tempfile

from harness import DATA, GRIDSIGHT, PEERS, row, timed

from gridsight.artifacts.locating import locate
from gridsight.data import read_dataset

THROUGH_THE_API = """
import sys, gridsight
for result in gridsight.load(sys.argv[1]).predict(sys.argv[2:]):
    print(result.indices[0])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["densenet121", "resnet50", "vgg16"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    dataset = read_dataset(DATA / "photos")
    paths = [sample.path for sample in dataset.splits["all"]]
    row("model", "program", "1 photo, s", f"{len(paths)} photos, s", "times as fast as timm", "top-1")
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models:
            known = locate(model).card.class_indices()
            truth = [known[dataset.classes[label]] for label in dataset.splits["all"].labels]
            programs = {
                "timm": (PEERS / "timm_predict.py", model),
                "OpenVINO by hand": (PEERS / "openvino_predict.py", scratch, model),
                "`gridsight predict`": (*GRIDSIGHT, "predict", model, "--json"),
                "`Model.predict`": ("-c", THROUGH_THE_API, model),
            }
            seconds = {}
            for name, command in programs.items():
                for count in (1, 2):  # Fills the caches for one image and for many.
                    timed(*command, *paths[:count])
                one, many = (
                    [timed(*command, *some) for _ in range(arguments.repeats)] for some in (paths[:1], paths)
                )
                single, seconds[name] = (
                    statistics.median(taken for taken, _ in runs) for runs in (one, many)
                )
                answers = [line if isinstance(line, int) else line["top"][0]["index"] for line in many[0][1]]
                top1 = statistics.mean(answer == label for answer, label in zip(answers, truth, strict=True))
                ratio = seconds["timm"] / seconds[name]
                row(model, name, f"{single:.2f}", f"{seconds[name]:.1f}", f"{ratio:.1f}", f"{top1:.3f}")


if __name__ == "__main__":
    main()

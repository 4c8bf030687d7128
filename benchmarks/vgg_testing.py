"""The VGG paper's Tables 3 to 6 on `photos`: VGG-16 under each view and scale, and a fusion of models.

    python benchmarks/vgg_testing.py [--few 100]

Several scales, `dense+multi-crop` and `--ensemble` all average probabilities, so each view is run once at
each scale, and the other rows are means of those. Rows with crops use only the first `--few` photos.
"""

import functools

import numpy as np
from harness import argument_parser, dataset, row

import gridsight
from gridsight.data import read_dataset
from gridsight.inference.pipeline import run_network
from gridsight.inference.postprocess import probabilities
from gridsight.inference.views import Views

SCALES = (256, 384, 512)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--few", type=int, default=100)
    parser.add_argument(
        "--only", choices=("whole", "crops"), help="the rows for all photos, or those for a few"
    )
    arguments = parser.parse_args()
    few = arguments.few
    data, load = read_dataset(dataset("photos")), functools.cache(gridsight.load)
    paths, known = list(data.splits["all"].paths), load("vgg16").card.class_indices()
    truth = np.array([known[data.classes[label]] for label in data.splits["all"].labels])

    @functools.cache
    def scores(name: str, views: str, scale: int) -> np.ndarray:
        model, some = load(name), paths[:few] if "crop" in views else paths
        ran = run_network(model.card, model.engine, some, Views(views, (scale,)))
        return np.stack([probabilities(one.viewed, one.outputs, model.card) for one in ran])

    def report(names: str, views: str, scales: tuple[int, ...], count: int = len(paths)) -> None:
        parts = [
            (name, view, scale) for name in names.split("+") for view in views.split("+") for scale in scales
        ]
        mean = np.mean([scores(*part)[:count] for part in parts], axis=0)
        right = mean[np.arange(count), truth[:count]]
        ranks = (mean > right[:, None]).sum(axis=1)
        errors = (f"{100 * (ranks >= top).mean():.1f}" for top in (1, 5))
        row(names, views, ",".join(map(str, scales)), count, *errors)

    row("models", "views", "scales", "photos", "top-1 error, %", "top-5 error, %")
    if arguments.only != "crops":
        report("vgg16", "center", SCALES[:1])
        for scales in (*zip(SCALES), SCALES):
            report("vgg16", "dense", scales)
        for names in ("densenet121", "resnet50", "vgg16+densenet121", "vgg16+densenet121+resnet50"):
            report(names, "dense", SCALES[:1])
    if arguments.only != "whole":
        for views in ("center", "ten-crop"):
            report("vgg16", views, SCALES[:1], few)
        for views in ("dense", "multi-crop", "dense+multi-crop"):
            report("vgg16", views, SCALES, few)


if __name__ == "__main__":
    main()

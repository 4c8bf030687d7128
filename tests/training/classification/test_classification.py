import csv
import itertools
import json

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.data import read_dataset, training_data
from gridsight.networks import build
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.classifier import CLASSIFIER
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks import make_card, make_task
from gridsight.training.tasks.classification import ClassificationTask
from tests.helpers import cli, write_colours

pytestmark = pytest.mark.usefixtures("unwarmed")

TINY = {"model": "densenet_bc_10_4", "device": "cpu"}


def test_several_labels_from_a_table_to_predictions(classifier, tmp_path):
    random, rows = np.random.default_rng(0), ["image,red,green,blue"]
    for number, lit in enumerate([*itertools.product((0, 1), repeat=3)] * 8):
        pixels = random.normal(50 + 150 * np.array(lit), 20, (32, 32, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{number}.png")
        rows.append(",".join(map(str, (number, *lit))))
    (table := tmp_path / "labels.csv").write_text("\n".join(rows))
    run = gridsight.train(table, epochs=100, out=tmp_path / "run", **TINY)
    assert run.metrics == {"map": 1, "auc": 1}
    best = [scores["best_threshold"] for scores in run.validation.per_class.values()]
    assert locate(run.folder).card.thresholds == pytest.approx(best, abs=1e-4)

    cli("predict", run.folder, tmp_path / "0.png", tmp_path / "5.png", "--csv", tmp_path / "said.csv")
    with (tmp_path / "said.csv").open(encoding="utf-8-sig") as file:
        assert [set(row["label"].split("|")) for row in csv.DictReader(file)] == [{""}, {"blue", "red"}]
    assert "AUC" in cli("eval", run.folder, table).stdout
    with pytest.raises(gridsight.GridsightError, match="only one gives several labels"):
        gridsight.load(run.folder, ensemble=[classifier.folder])


@pytest.mark.parametrize("balance", [True, False])
def test_a_rare_class_is_shown_more_and_loses_no_score_for_being_rare(balance, tmp_path):
    for split, counts, seed in (("train", (16, 1, 2), 0), ("val", (1, 1, 1), 1)):
        folders = sorted(write_colours(tmp_path / split, 16, seed).iterdir())
        for folder, count in zip(folders, counts, strict=True):
            for path in sorted(folder.iterdir())[count:]:
                path.unlink()
    data, recipe = (
        training_data(tmp_path, seed=0),
        replace(CLASSIFIER, balance=balance, batch_size=26 * 19),
    )
    task = make_task(data, make_card(data, Pretrained("densenet_7_4"), recipe, 0), recipe, 0)
    _, present, shares = task.batch(0, MicroBatch())
    assert present[:, 1].mean().item() == pytest.approx(4 / 26 if balance else 1 / 19)
    # A network that cannot tell the images apart is at its best giving every class the same score.
    logits = torch.zeros(3, requires_grad=True)
    network = build("densenet_7_4", 3)
    network.embed = lambda *_: None
    network.output.forward = lambda _: logits.expand(len(present), 3)
    (phase,) = task.phases(network)
    phase.losses(None, (present, shares))["class"].backward()
    assert (logits.grad.abs().max() < 1e-5) == balance


@pytest.mark.parametrize("fit", ["pad", "stretch"])
def test_a_class_that_shows_only_at_the_ends_of_a_long_image(fit, tmp_path):
    for name, number in itertools.product(("red", "blue"), range(10)):
        image = Image.new("RGB", (160, 40), name)
        image.paste((number * 9,) * 3, (40, 0, 120, 40))
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "data" / name / f"{number}.png")
    run = gridsight.train(tmp_path / "data", epochs=60, settings={"fit": fit}, out=tmp_path / "run", **TINY)
    assert locate(run.folder).card.resize.fit == fit
    assert gridsight.evaluate(run.folder, tmp_path / "data", engine="torch").metrics["top1"] == 1


def test_the_head_is_solved_before_the_first_step(colours, tmp_path):
    still = {"optimiser.rate": 1e-12, "size": 32, "epochs": 1}
    solved, untouched = (
        gridsight.train(
            colours, model="resnet18", settings={**still, "head_images": count}, out=tmp_path / str(count)
        )
        for count in (12, 0)
    )
    assert solved.metrics["top1"] == 1 > untouched.metrics["top1"]


def test_without_a_budget_it_stops_when_validation_stops_improving(colours, tmp_path):
    settings = {
        "schedule": {"shape": "plateau", "patience": 2, "most_cuts": 1, "stop": True},
        "validations": 40,
    }
    run = gridsight.train(colours, epochs=200, settings=settings, out=tmp_path, **TINY)
    scores = [entry["balanced"] for entry in json.loads((run.folder / "run.json").read_text())["history"]]
    assert scores[-5:] == [1] * 5
    assert scores.count(1) == 5


def test_tiny_images_from_scratch_get_a_network_of_their_size(colours, tmp_path):
    card = locate(gridsight.train(colours, weights="none", epochs=1, out=tmp_path).folder).card
    assert (card.architecture, card.resize.size) == ("resnet_14_2", 32)


def test_a_class_that_an_images_source_does_not_label_gives_no_loss(tmp_path):
    write_colours(tmp_path, per_class=2)
    rows = [f"green/{number}.png,1,{unknown}" for number, unknown in enumerate((-1, 1))]
    (tmp_path / "labels.csv").write_text("\n".join(["image,a,b", *rows, "=red/0.png,0,0", "=red/1.png,0,1"]))
    split = read_dataset(tmp_path / "labels.csv").splits["all"]
    classes = (Category("a"), Category("b"))
    card = Card(
        architecture="densenet_7_4",
        classes=classes,
        multi_label=True,
        thresholds=(0.5, 0.5),
        resize=Square(32, 32),
    )
    task = ClassificationTask(card, split, replace(CLASSIFIER, batch_size=4, balance=False), 0)
    _, present, shares = task.batch(0, MicroBatch())
    logits, network = torch.zeros(4, 2, requires_grad=True), build("densenet_7_4", 2)
    network.embed, network.output.forward = lambda *_: None, lambda _: logits
    task.phases(network)[0].losses(None, (present, shares))["class"].backward()
    assert sorted((8 * logits.grad).tolist()) == [[-1, -1], [-1, 0], [1, -1], [1, 1]]

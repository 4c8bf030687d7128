import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gridsight
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.core.results import Classification
from gridsight.data import read_dataset
from gridsight.inference.evaluation import EvaluationOutputs, score
from gridsight.report.analysis import analyse
from gridsight.report.page import write_page
from tests.helpers import cli

HOSTILE = '<img src=x onerror="document.title=1">&amp; {{ 7*7 }}'


def opened(browser, path, width):
    """The page, once it is known to ask for nothing, show every picture and fit the width."""
    page, requests = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """1,000 classes with awkward names, and 50,000 predictions of which a quarter are wrong."""
    folder, random = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    names = np.array([HOSTILE, "파랑", "w" * 200, *(f"class {number}" for number in range(997))])
    (folder / "data" / "a").mkdir(parents=True)
    Image.fromarray(random.integers(256, size=(400, 400, 3), dtype=np.uint8)).save(
        folder / "data/a/<b>사진.png"
    )
    dataset = replace(read_dataset(folder / "data"), classes=tuple(names.tolist()))
    split = replace(dataset.splits["all"].subset([0] * 50_000), labels=np.arange(50_000) % 1000)
    wrong = (random.random(50_000) < 0.25) | (split.labels < 3)
    ranked = (split.labels[:, None] + wrong[:, None] + np.arange(5)) % 1000
    scores = -np.sort(-random.dirichlet(np.ones(5), 50_000)).astype(np.float32)
    probabilities = np.zeros((50_000, 1000), np.float32)
    np.put_along_axis(probabilities, ranked, scores, axis=1)
    predictions = [
        Classification("", names[row], row, values, probabilities=every)
        for row, values, every in zip(ranked, scores, probabilities, strict=True)
    ]
    card = Card(architecture="resnet18", classes=tuple(map(Category, dataset.classes)), resize=Square(32, 32))
    outputs = EvaluationOutputs(
        card, dataset, split, predictions, score(card, dataset, split, "val", predictions)
    )
    write_page(folder / "report.html", outputs, analyse(outputs), None)
    return folder / "report.html"


def test_a_large_report_is_small_and_holds_no_path(large_report):
    assert large_report.stat().st_size < 3e6
    assert str(large_report.parent) not in large_report.read_text("utf-8")


@pytest.mark.parametrize("width", [1280, 375])
def test_names_stay_text_in_a_browser(browser, large_report, width):
    page = opened(browser, large_report, width)
    assert page.locator("#classes td.name").all_inner_texts()[:2] == [HOSTILE, "파랑"]
    assert page.locator(".file").first.inner_text() == "a/<b>사진.png"
    assert (page.title(), page.locator(".matrix tr").count()) == ("resnet18 on data", 1 + 20)


@pytest.mark.parametrize("width", [1280, 375])
def test_a_detectors_run_shows_its_scores_and_its_training(browser, detector, width):
    page = opened(browser, detector.report_path, width)
    assert page.locator("#ap50 strong").inner_text() == f"{detector.metrics['ap50']:.3f}"
    assert {"Training", "What training saw", "Settings"} <= set(page.locator("h2").all_inner_texts())
    assert "(background)" in page.locator(".matrix").inner_text()
    assert page.locator(".chosen").count() == len(detector.validation.per_class)


def test_the_same_numbers_are_in_json_and_csv(classifier):
    def table(name):
        with (classifier.folder / f"report-{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    numbers = json.loads((classifier.folder / "report.json").read_bytes())
    assert {row["metric"]: row["value"] for row in numbers["metrics"]} == classifier.metrics
    assert all(float(row["low"]) < float(row["value"]) <= float(row["high"]) for row in table("metrics"))
    assert [row["class"] for row in table("classes")] == ["'=red", "green", "파랑"]
    assert sum(int(row["count"]) for row in table("confusion")) == classifier.validation.images
    losses = [float(row["loss"]) for row in table("history") if row["loss"]]
    assert losses[-1] < losses[0]


def test_eval_replaces_only_reports(classifier, colours, tmp_path):
    report = tmp_path / "scores.html"
    assert cli("eval", classifier.folder, colours, "--report", report, "--views", "dense").returncode == 0
    assert all(words in report.read_text("utf-8") for words in ("unseen", "dense views", "Training loss"))
    gridsight.evaluate(gridsight.load(classifier.folder), colours, report=report)
    assert "Training loss" not in report.read_text("utf-8")
    report.write_text("<!doctype html><p>mine")
    with pytest.raises(gridsight.GridsightError, match="not a gridsight report"):
        gridsight.evaluate(classifier.folder, colours, report=report)
    with pytest.raises(gridsight.GridsightError, match="already holds a report"):
        gridsight.train(colours, out=report.rename(tmp_path / "report.html").parent)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import supervision as sv

import gridsight
from gridsight.core.errors import GridsightError
from gridsight.core.results import Classification, Detections
from gridsight.inference.summary import Totals, records
from tests.inference.blobs import blob_model, picture

MODEL = blob_model()
IMAGE = picture((0, 4, 8, 200), (1, 30, 8, 255), (2, 60, 40, 180))
FOUND = replace(MODEL.predict(IMAGE), tracks=np.array([7, -1, 9]))


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [(FOUND.scores > 0.75, [0, 1]), (slice(1, None), [1, 2]), (-1, [2]), ([2, 0], [2, 0]), ([], [])],
)
def test_a_result_is_indexed_like_an_array(rows, wanted):
    every = FOUND.to_json()["detections"]
    assert FOUND[rows].to_json()["detections"] == [every[row] for row in wanted]


def test_a_result_iterates_over_its_rows():
    assert [one.labels.tolist() for one in FOUND] == [["green"], ["red"], ["blue"]]
    with pytest.raises(IndexError):
        FOUND[3]


def test_only_the_chosen_classes_are_reported():
    assert MODEL.predict(IMAGE, classes=["blue", "red"]).labels.tolist() == ["red", "blue"]
    assert MODEL.predict(IMAGE, classes="blue", tile=True).labels.tolist() == ["blue"]
    with pytest.raises(GridsightError, match="Did you mean 'green'"):
        MODEL.stream(IMAGE, classes=["gren"])


def test_probabilities_cover_every_class_whatever_is_reported(classifier, colours):
    model, image = gridsight.load(classifier.folder, engine="torch"), colours / "green" / "0.png"
    result, chosen = model.predict(image), model.predict(image, classes=["=red"])
    assert result.probabilities.sum() == pytest.approx(1)
    np.testing.assert_array_equal(result.probabilities[result.indices], result.scores)
    np.testing.assert_array_equal(chosen[:0].probabilities, result.probabilities)
    assert (chosen.labels.tolist(), chosen.scores[0]) == (["=red"], result.probabilities[0])


def test_crops_are_the_objects_and_never_empty():
    for crop, index, score in zip(FOUND.crops(), FOUND.indices, FOUND.scores, strict=True):
        assert crop.size == (16, 16)
        assert (np.asarray(crop)[..., index] == round(255 * score)).all()
    slivers = replace(FOUND, boxes=np.float32([[95.8, 0, 96, 9], [-9, -9, 4, 4], [5, 5, 5.2, 99]]))
    assert [crop.size for crop in slivers.crops()] == [(1, 9), (4, 4), (1, 59)]


def test_pandas_takes_records_as_they_are():
    table = pd.DataFrame(records(MODEL.stream([IMAGE, picture(), "absent.png"])))
    assert " ".join(table.columns) == "image label score xmin ymin xmax ymax width height error"
    assert table.label.dropna().tolist() == ["green", "red", "blue"]
    assert (len(table), table.xmin.dtype, table.image.iloc[-1]) == (5, float, "absent.png")
    assert records(FOUND) == FOUND.to_records()


def test_totals_count_objects_best_classes_and_every_label():
    ranked = ("a.jpg", np.array(["cat", "dog"]), np.arange(2), np.float32([0.6, 0.4]))
    totals = Totals([Classification(*ranked), Classification(*ranked, True), *MODEL.stream([IMAGE, None])])
    assert totals.counts == {"cat": 2, "dog": 1, "green": 1, "red": 1, "blue": 1}
    assert (totals.images, totals.frames, totals.failures) == (3, 0, 1)


def test_a_track_counts_under_its_usual_class():
    flickering = [replace(FOUND[0], labels=np.array([label])) for label in ("bus", "car", "car")]
    assert Totals(flickering).counts == {"car": 1}


def test_to_supervision_and_back():
    theirs = FOUND.to_supervision()
    assert (theirs.area.tolist(), list(theirs["class_name"])) == ([256] * 3, ["green", "red", "blue"])
    assert Detections.from_supervision(theirs[::-1], IMAGE).to_json() == FOUND.to_json()
    assert len(Detections.from_supervision(sv.Detections.empty(), IMAGE)) == 0
    assert Detections.from_supervision(sv.Detections(FOUND.boxes), IMAGE).labels.tolist() == ["0"] * 3

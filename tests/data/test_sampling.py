from types import SimpleNamespace

from gridsight.data import inspection, training_data
from tests.data.examples import save_images


def test_a_short_budget_takes_a_sample_that_has_every_class_and_says_so(tmp_path):
    save_images(tmp_path / "common", [f"{number}.jpg" for number in range(400)])
    save_images(tmp_path / "rare", ["a.jpg"])
    data = training_data(tmp_path, seed=0, seconds=1e-9)
    assert 100 <= len(data.train) + len(data.val) <= 100 + len(data.dataset.classes)
    assert set(data.train.labels) == {0, 1}
    assert "of 401 images" in data.warnings[0]
    assert not training_data(tmp_path, seed=0, seconds=1e9).warnings


def test_loading_the_decoder_is_not_taken_for_a_cost_of_every_image(tmp_path, monkeypatch):
    for name in ("cat", "dog"):
        save_images(tmp_path / name, [f"{number}.jpg" for number in range(100)])
    costs, decode = [], inspection.decode_file

    def slow_at_first(*arguments, **options):
        costs.append(0.001 if costs else 1)
        return decode(*arguments, **options)

    monkeypatch.setattr(inspection, "decode_file", slow_at_first)
    monkeypatch.setattr(inspection, "time", SimpleNamespace(perf_counter=lambda: sum(costs)))
    assert training_data(tmp_path, seed=0, seconds=2).share == 1

import dataclasses
import time
from types import SimpleNamespace

import pytest
import torch
from msgspec.structs import replace

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph, save_model
from gridsight.core.resize import Square
from gridsight.data import training_data
from gridsight.networks import vgg
from gridsight.optimize import finetune
from gridsight.optimize.candidates import Candidate
from gridsight.optimize.low_rank import LowRank
from gridsight.optimize.search import Search
from gridsight.training.budget import StepBudget


class TrialRunner:
    """Passes what `rule` says. A smaller input is faster."""

    seconds_per_trial = 0

    def __init__(self, rule):
        self.rule, self.trials = rule, []

    def run(self, candidate, float_share):
        tried = (candidate.side, float_share, "training" in candidate.changes)
        verdict = SimpleNamespace(passes=self.rule(*tried), clearly=self.rule(*tried))
        self.trials.append(
            SimpleNamespace(tried=tried, verdict=verdict, images_per_second=1 / candidate.side)
        )
        return verdict


@pytest.fixture
def original(classifier):
    graph = load_graph(locate(classifier.folder))
    return Candidate(Graph(graph.network, replace(graph.card, resize=Square(224, 256))))


def finalists(original, rule, seconds=300):
    def fine_tune(candidate, _):
        return candidate.changed("training", "distilled", candidate.card)

    return [
        one.tried
        for one in Search(original, TrialRunner(rule), fine_tune, time.monotonic() + seconds).finalists()
    ]


def test_savings_add_up_and_the_fastest_comes_first(original):
    def rule(side, float_share, distilled):
        return float_share > 0 and side >= (160 if distilled else 192)

    assert finalists(original, rule) == [
        (160, 0.25, True),
        (192, 0.25, False),
        (224, 0.25, False),
        (224, 0.5, False),
    ]


def test_less_work_is_tried_in_float_when_int8_fails(original):
    assert finalists(original, lambda side, share, _: share == 1 and side >= 192) == [(192, 1, False)]


def test_nothing_is_tried_without_time(original):
    assert finalists(original, lambda *_: True, seconds=0) == []


def test_low_rank_layers_are_the_truncated_decomposition(monkeypatch):
    monkeypatch.setattr(vgg, "HIDDEN_WIDTH", 24)
    torch.manual_seed(0)
    full, maps = vgg.FullyConnected(window=3, dropout=0), torch.rand(2, 512, 4, 3)
    thin = LowRank(full, 8)
    for layer in (full.fc6, full.fc7):
        left, values, right = torch.linalg.svd(layer.weight.detach(), full_matrices=False)
        layer.weight.data = left[:, :8] * values[:8] @ right[:8]
    torch.testing.assert_close(thin(maps), full(maps), atol=1e-4, rtol=1e-3)
    thin.fit_to(64)
    torch.testing.assert_close(thin(maps[..., :2, :2]), full(maps[..., :2, :2]), atol=1e-4, rtol=1e-3)


def test_distillation_brings_a_student_closer_to_its_teacher(original, colours, tmp_path, monkeypatch):
    monkeypatch.setattr(finetune, "TimeBudget", lambda *_: StepBudget(30))
    teacher = Graph(original.graph.network, replace(original.card, resize=Square(64, 64)))
    student, data = Candidate(teacher).at(32), training_data(colours, seed=0)
    with torch.no_grad():
        student.graph.network.output.weight.mul_(0.8)
        student.graph.network.backbone.stages[-1].norm.bias.add_(0.3)
    save_model(teacher, file := tmp_path / "teacher.safetensors")
    tuned = finetune.fine_tune(student, locate(file), data, Hardware.choose("cpu"), time.monotonic() + 99)

    @torch.no_grad()
    def embeddings(graph):
        images = (torch.tensor(graph.card.resize.prepare(path).pixels) for path in data.val.paths)
        return graph(torch.stack(list(images)))[1]

    before, after = (
        (embeddings(candidate.graph) - embeddings(teacher)).square().mean() for candidate in (student, tuned)
    )
    assert after < 0.9 * before
    assert tuned.card.resize == student.card.resize


def test_a_detector_is_fine_tuned_only_on_labels_for_all_its_classes(detector, scenes):
    card, data = locate(detector.folder).card, training_data(scenes, seed=0)
    lacking = dataclasses.replace(data, train=data.train.keeping(data.train.labels > 0))
    assert (finetune.can_fine_tune(card, data), finetune.can_fine_tune(card, lacking)) == (True, False)

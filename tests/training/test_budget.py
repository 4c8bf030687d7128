import time

import pytest

import gridsight
from gridsight.training import budget
from gridsight.training.checkpoint import TrainState
from tests.helpers import python


@pytest.mark.parametrize("validations", [1, 4])
@pytest.mark.parametrize("step_seconds", [0.1, 3])
@pytest.mark.parametrize(("steps", "done"), [(0, 0), (500, 0.2)])
def test_a_timed_run_fills_its_budget_and_no_more(validations, step_seconds, steps, done, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: clock[0])
    timer = budget.TimeBudget(120, TrainState(validations=validations, steps=steps, progress=done), 5)
    validated, fractions = 0, [timer.progress(steps, 0)]
    while fractions[-1] < 1:
        clock[0] += step_seconds
        steps += 1
        fractions.append(timer.progress(steps, validated))
        if fractions[-1] >= (validated + 1) / validations:
            clock[0] += 5
            validated += 1
            timer.progress(steps, validated)
    assert validated == validations
    assert 120 - step_seconds - 1e-6 <= clock[0] <= 120
    assert fractions == sorted(fractions)
    assert fractions[0] == done


def test_minutes_bound_a_run_on_the_real_clock(colours, tmp_path):
    """Five times over is allowed, so that a busy machine passes and only a broken bound fails."""
    started = time.monotonic()
    run = gridsight.train(colours, model="densenet_7_4", minutes=0.15, device="cpu", out=tmp_path)
    assert time.monotonic() - started < 45
    assert run.model_path.is_file()


def test_the_clock_can_start_before_torch_is_imported():
    code = "import sys, gridsight.api.train; print('torch' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


@pytest.mark.parametrize(
    ("labels", "classes", "affordable", "expected"),
    [
        pytest.param(1000, 5, 10_000, 1000, id="time for all"),
        pytest.param(10_000, 5, 1000, 150, id="crowded images hold enough labels"),
        pytest.param(2000, 5, 1000, 250, id="more time for enough labels"),
        pytest.param(10_000, 120, 1000, 300, id="more labels for many classes"),
        pytest.param(1000, 5, 1000, 400, id="most of the time is for training"),
        pytest.param(1000, 5, -10, 50, id="no time left"),
    ],
)
def test_a_slow_validation_takes_only_the_images_that_it_needs(labels, classes, affordable, expected):
    assert budget.validation_sample_size(1000, labels, classes, affordable) == expected

"""Inside someone's program: threads, forks and pools. A fresh interpreter has the state that a user's has."""

import os

import pytest

import gridsight
from tests.helpers import python

FORKING = """
import gc, multiprocessing, os, signal, sys, gridsight
path, image, engine = sys.argv[1:]
model = gridsight.load(path, engine=engine, device="cpu")

def label(_):
    signal.alarm(100)
    return [str(result.labels[0]) for result in (*model.predict([image] * 3), model.predict(image))]

print(*label(0), flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.apply(label, [0]), pool.apply(model.predict, [image]).labels[0], flush=True)
if not os.fork():  # As a pre-forking server's worker, which leaves through Python's own exit.
    print(*label(0))
    model = gridsight.load(path, engine=engine, device="cpu")
    gc.collect()
    print(*label(0))
    sys.exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""

THREADS = """
import sys, gridsight
from concurrent.futures import ThreadPoolExecutor
data, image, out, *models = sys.argv[1:]

def train(name):
    run = gridsight.train(data, model="densenet_bc_10_4", epochs=1, out=f"{out}/{name}", device="cpu")
    return run.model_path.read_bytes()

with ThreadPoolExecutor(4) as pool:
    runs = pool.map(train, "ab")
    print(*pool.map(lambda model: gridsight.load(model, device="cpu").predict(image).labels[0], models))
    print(len(set(runs)))
"""

TRACING = """
import torch
from concurrent.futures import ThreadPoolExecutor, wait
from gridsight.artifacts.tracing import quiet_exporter
from gridsight.networks import build
from torch._export.non_strict_utils import _override_builtin_ops

network, images = build("densenet_7_4"), torch.rand(2, 3, 32, 32)
with quiet_exporter(), _override_builtin_ops():
    wait([logits := ThreadPoolExecutor(1).submit(network, images)], timeout=3)
print(len(logits.result()))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("engine", ["openvino", "onnxruntime", "torch"])
def test_a_model_that_has_predicted_works_in_forked_children(engine, classifier, colours):
    image = colours / "green" / "0.png"
    result = python("-c", FORKING, classifier.folder, image, engine, OMP_NUM_THREADS=2)
    assert (result.returncode, result.stdout.split()) == (0, ["green"] * 17), result.stderr


def test_threads_can_train_and_load_with_a_cold_cache(classifier, colours, tmp_path):
    image, models = colours / "green" / "0.png", [classifier.folder] * 2
    result = python("-c", THREADS, colours, image, tmp_path, *models, GRIDSIGHT_CACHE=tmp_path / "cache")
    assert result.stdout.split() == ["green", "green", "1"], result.stderr


def test_a_dense_block_can_first_run_while_another_thread_traces():
    result = python("-c", TRACING)
    assert result.stdout.split() == ["2"], result.stderr


def test_where_torch_refuses_to_train_after_a_fork_the_remedy_comes_at_once(colours, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError(
            "Unable to handle autograd's threading in combination with fork-based multiprocessing."
        )

    monkeypatch.setattr("torch.Tensor.backward", refuse)
    with pytest.raises(gridsight.GridsightError, match="spawn"):
        gridsight.train(colours, model="densenet_7_4", epochs=1, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()

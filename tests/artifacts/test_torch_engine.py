import logging
from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gridsight
from gridsight.artifacts.torch_engine import in_batches


def batched(widths, most_pixels):
    """The images' numbers as they come out, the batches' sizes, and how far ahead it read, in pixels."""
    sizes, read, ahead, numbers = [], [], 0, []

    def images():
        for number, width in enumerate(widths):
            read.append(width)
            yield np.full((1, width, 3), number)

    def run(batch):
        assert len(batch) == 1 or np.stack(batch).size <= 3 * most_pixels
        sizes.append(len(batch))
        return [(image[0, 0, 0],) for image in batch]

    for (number,) in in_batches(run, images(), most_pixels):
        ahead = max(ahead, sum(read[len(numbers) :]))
        numbers.append(number)
    return numbers, sizes, ahead


@given(st.lists(st.integers(1, 12), max_size=80), st.integers(1, 40))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_batches_keep_the_order_and_bound_the_memory(widths, most_pixels):
    numbers, _, ahead = batched(widths, most_pixels)
    assert numbers == list(range(len(widths)))
    assert ahead <= 4 * most_pixels + 12


def test_portraits_among_landscapes_still_fill_batches():
    assert batched([9, 10] * 16, 80)[1] == [8] * 4


def test_a_gpu_that_torch_cannot_use_gives_the_cpu_and_one_line(classifier, monkeypatch, caplog):
    def old_driver(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    gridsight.load(classifier.folder, device="cpu")
    driver = SimpleNamespace(CDLL=lambda _: SimpleNamespace(cuInit=lambda _: 0))
    monkeypatch.setattr("gridsight.api.load.ctypes", driver)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", old_driver)
    assert gridsight.load(classifier.folder).engine.name == "openvino"
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1

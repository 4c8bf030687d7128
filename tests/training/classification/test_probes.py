import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from gridsight.data import training_data
from gridsight.training import probes
from gridsight.training.pretrained import Pretrained, load_pretrained
from gridsight.training.recipes.resolve import resolve_recipe
from tests.helpers import context_for, python


def test_the_closed_form_is_scikit_learns_leave_one_out(monkeypatch):
    monkeypatch.setattr(probes, "_PENALTIES", (0.5,))
    random = np.random.default_rng(0)
    present = np.eye(3)[np.arange(24) % 3]
    embeddings = present @ random.normal(size=(3, 40)) + 2 * random.normal(size=(24, 40)) + 5
    ridge = Ridge(0.5 * embeddings.var(0).sum())
    predicted = cross_val_predict(ridge, embeddings, present, cv=LeaveOneOut())
    found = probes.explained_variance(torch.tensor(embeddings), torch.tensor(present).bool())
    np.testing.assert_allclose(found, r2_score(present, predicted, multioutput="raw_values"), atol=1e-8)


def test_wide_features_are_scored_on_several_threads():
    """In a process of its own, since the suite's workers have one thread, and a hang must not stop them."""
    program = """
import faulthandler, torch
from gridsight.training.probes import held_out_scores
faulthandler.dump_traceback_later(30, exit=True)
torch.set_num_threads(2)
features = torch.randn(4000, 768)
print(held_out_scores(features, [features[:, :2]], torch.arange(4000)).item())
"""
    assert float(python("-c", program, OMP_NUM_THREADS=None).stdout) > 0.5


def test_two_mirror_image_classes_are_noticed_among_forty():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(200) % 40
    originals, mirrors = torch.randn(2, 200, 64, generator=generator)
    present = torch.eye(40).bool()[labels]
    assert not probes.orientation_matters(originals, mirrors, present)
    facing = (
        3 * ((labels == 0).float() - (labels == 1).float())[:, None] * torch.randn(64, generator=generator)
    )
    assert probes.orientation_matters(originals + facing, mirrors - facing, present)


def test_a_sample_takes_the_classes_in_turn(colours):
    split = training_data(colours, seed=0).train
    order = probes.interleaved(split, 0)
    assert sorted(order) == list(range(len(split)))
    assert np.bincount(split.labels[order[:9]]).tolist() == [3, 3, 3]
    assert len(set(split.labels[probes.interleaved(split, 0, classes=2)])) == 2


def draw(kind, label, random):
    pixels = random.normal(120, 12, (48, 64, 3))
    if kind == "facing":  # Bright on the left, or on the right.
        pixels += np.linspace(-80, 80, 64)[:, None] * (2 * label - 1)
    elif label:
        pixels[np.s_[:, :] if kind == "colour" else np.s_[:, [*range(6), *range(58, 64)]]] += (110, -90, -90)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("pretrained", [True, False])
@pytest.mark.parametrize(
    ("kind", "fit", "flip"), [("colour", "crop", True), ("edge", "stretch", True), ("facing", None, False)]
)
def test_cropping_and_mirroring_follow_the_images(kind, fit, flip, pretrained, tmp_path):
    random = np.random.default_rng(0)
    for number in range(48):
        (folder := tmp_path / ("train" if number < 40 else "val") / str(number % 2)).mkdir(
            parents=True, exist_ok=True
        )
        draw(kind, number % 2, random).save(folder / f"{number}.png")
    start = load_pretrained("classification", "resnet18", None) if pretrained else Pretrained("resnet_8_1")
    recipe = resolve_recipe(context_for(training_data(tmp_path, seed=0), epochs=1), start)
    assert (recipe.fit if fit else None, recipe.augmentation.flip) == (fit, flip)

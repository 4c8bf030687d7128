"""What is validated on: near-duplicates, groups, and images that a model has learned from."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image, ImageDraw

from gridsight.core.card import Card, Category, Provenance
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Square
from gridsight.data import duplicates, scoring_data, training_data
from gridsight.data.background import is_background
from gridsight.data.fingerprints import THUMBNAIL, thumbnail_of
from gridsight.data.hashes import decode_hashes, encode_hashes
from tests.data.examples import write, write_voc


def photo(seed, side=64):
    """Smooth like a photo, and like no other seed's."""
    cells = np.random.default_rng(seed).integers(256, size=(side // 8, side // 8, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize((side, side), Image.Resampling.BICUBIC)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def save_photos(root, seeds):
    for seed in seeds:
        save(photo(seed), root / "ab"[seed % 2] / f"{seed}.png")
    return root


def stems(split):
    return {path.stem for path in split.paths}


def clips(split):
    return {stem.split("-")[0] for stem in stems(split)}


def card_of(data, **provenance):
    provenance = Provenance(**{"seed": 0, "dataset": data.dataset.name, "seen": data.seen(), **provenance})
    classes = tuple(map(Category, data.dataset.classes))
    return Card(architecture="resnet18", classes=classes, resize=Square(32, 32), provenance=provenance)


def test_a_side_stays_as_images_are_added_renamed_and_moved(tmp_path):
    before = training_data(save_photos(tmp_path / "one", range(100)), seed=0)
    assert 12 <= len(before.val) <= 28
    assert len(before.train) + len(before.val) == 100
    assert "held out" in before.summary
    for seed in range(160):
        save(photo(seed), tmp_path / "two" / "yx"[seed % 2] / f"{seed}-renamed.png")
    after = training_data(tmp_path / "two", seed=7)
    assert clips(after.val) & set(map(str, range(100))) == stems(before.val)


def test_every_class_is_on_both_sides_unless_it_has_one_image(tmp_path):
    for seed, label in enumerate("aabbccdde"):
        save(photo(seed), tmp_path / label / f"{seed}.png")
    data = training_data(tmp_path, seed=0)
    assert (data.train.labels.tolist(), data.val.labels.tolist()) == ([0, 1, 2, 3, 4], [0, 1, 2, 3])


@pytest.mark.parametrize("leaf", [2048, 64])
def test_frames_and_copies_stay_together_and_other_photos_apart(tmp_path, monkeypatch, leaf):
    monkeypatch.setattr(duplicates, "_LEAF_IMAGES", leaf)
    random = np.random.default_rng(0)
    for clip in range(40):
        scene = photo(clip, 96).resize((192, 192))
        for frame in range(6):
            view = scene.crop((5 * frame, 3 * frame, 5 * frame + 128, 3 * frame + 128))
            name = f"{clip}-{frame}.{'png' if frame % 2 else 'jpg'}"
            save(view.resize((64, 64)) if frame == 3 else view, tmp_path / random.choice(["a", "b"]) / name)
    data = training_data(tmp_path, seed=0)
    assert clips(data.train).isdisjoint(clips(data.val))
    assert 3 <= len(clips(data.val)) <= 14
    assert not data.warnings


def test_real_photos_are_not_lumped(shared):
    images = [Image.open(path).convert("RGB") for path in sorted((shared / "photos").rglob("*.jpg"))[:200]]
    thumbnails = np.frombuffer(b"".join(thumbnail_of(image, image.size) for image in images), THUMBNAIL)
    assert len(set(duplicates.find_duplicates(np.arange(200), thumbnails).groups())) == 200


def test_connected_components_are_scipys():
    from scipy.sparse import coo_array, csgraph

    pairs = np.random.default_rng(0).integers(300, size=(2, 200))
    theirs = csgraph.connected_components(coo_array((np.ones(200), pairs), shape=(300, 300)))[1]
    ours = duplicates.connected_components(300, pairs)
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


def save_one_scene(root, seeds):
    for seed in seeds:
        image, (x, y) = photo(0), np.random.default_rng(seed).integers(60, size=2)
        ImageDraw.Draw(image).rectangle((x, y, x + 2, y + 2), (seed, 255 * (seed % 2), 0))
        save(image, root / "ab"[seed % 2] / f"{seed}.png")
    return root


def test_a_fixed_cameras_images_are_divided_with_a_warning_and_told_apart(tmp_path):
    data = training_data(save_one_scene(tmp_path / "old", range(100)), seed=0)
    assert 10 <= len(data.val) <= 30
    assert "look too much alike" in data.warnings[0]
    assert scoring_data(
        save_one_scene(tmp_path / "all", range(150)), cards=[card_of(data)]
    ).seen.sum() == len(data.train)


def test_a_mark_on_a_plain_ground_is_not_taken_for_a_copy_of_another(tmp_path):
    for name in ("old", "new"):
        for at in range(6):
            noise = np.random.default_rng([at, name == "new"]).integers(120, 124, (64, 64), np.uint8)
            noise[9 * at : 9 * at + 7, 11:18] = 0
            save(Image.fromarray(noise), tmp_path / name / "ab"[at % 2] / f"{at}.png")
    card = card_of(training_data(tmp_path / "old", seed=0))
    assert not scoring_data(tmp_path / "new", cards=[card]).seen.any()


def test_a_group_column_is_honoured_and_keeps_its_side_as_it_grows(tmp_path):
    def divided(each, patients=20):
        rows = [(patient, 100 * patient + at) for patient in range(patients) for at in range(each)]
        for patient, seed in rows:
            save(photo(seed), tmp_path / f"{patient}-{seed}.png")
        lines = [f"{patient}-{seed}.png,{'ab'[seed % 2]},p{patient}" for patient, seed in rows]
        write(tmp_path / "labels.csv", "\n".join(["image,label,group", *lines]))
        return training_data(tmp_path / "labels.csv", seed=0)

    small, grown = divided(2), divided(5)
    assert clips(grown.train).isdisjoint(clips(grown.val))
    assert clips(grown.val) == clips(small.val)
    write(tmp_path / "leaky.csv", "image,label,group,split\n0-0,a,p,train\n1-101,b,q,train\n0-1,b,p,val")
    assert "their group in train" in training_data(tmp_path / "leaky.csv", seed=0).warnings[0]
    alone = divided(10, patients=1)
    assert stems(alone.train).isdisjoint(stems(alone.val))
    assert "too few groups" in alone.warnings[0]


def test_a_model_knows_its_images_resized_recompressed_and_renamed(tmp_path):
    data = training_data(save_photos(tmp_path / "old", range(60)), seed=0)
    for seed in range(120):
        save(photo(seed).resize((100, 90)), tmp_path / "new" / "test" / "ab"[seed % 2] / f"{seed}-copy.jpg")
    chosen = scoring_data(tmp_path / "new", cards=[card_of(data)])
    assert clips(chosen.split.subset(np.flatnonzero(chosen.seen))) == stems(data.train)
    assert stems(scoring_data(tmp_path / "old", split="val", cards=[card_of(data)]).split) == stems(data.val)


def test_no_descendant_validates_on_what_an_ancestor_learned(tmp_path):
    save_photos(tmp_path / "first" / "train", range(40))
    save_photos(tmp_path / "first" / "val", range(40, 44))
    parent = card_of(training_data(tmp_path / "first", seed=0))
    child = card_of(training_data(save_photos(tmp_path / "second", range(100, 110)), seed=0, ancestor=parent))
    data = training_data(save_photos(tmp_path / "third", range(80)), seed=0, ancestor=child)
    assert min(map(int, stems(data.val))) >= 40
    assert 10 <= len(data.val) <= 25
    for card in ({"resumed": card_of(data, seen=data.seen(with_val=True))}, {"ancestor": card_of(data)}):
        assert stems(training_data(tmp_path / "third", seed=0, **card).val) == stems(data.val)

    save_photos(tmp_path / "fourth" / "train", range(50, 70))
    save_photos(tmp_path / "fourth" / "val", range(36, 44))
    assert stems(training_data(tmp_path / "fourth", seed=0, ancestor=child).val) == {"40", "41", "42", "43"}
    learned = training_data(tmp_path / "first" / "train", seed=0, ancestor=child)
    assert "learned from every image" in learned.warnings[0]


def test_a_format_1_model_is_judged_by_the_images_that_its_seed_held_out(tmp_path):
    old = card_of(training_data(save_photos(tmp_path, range(50)), seed=0), seen=(), seed=3)
    held = stems(training_data(tmp_path, seed=3, resumed=old).val)
    assert len(held) == 10
    assert stems(scoring_data(tmp_path, split="val", cards=[old]).split) == held
    assert stems(training_data(tmp_path, seed=0, ancestor=old).val) <= held


def test_copies_across_given_splits_are_left_out_of_training(tmp_path):
    save_photos(tmp_path / "train", range(20))
    save_photos(tmp_path / "val", range(19, 24))
    save(photo(0).resize((48, 48)), tmp_path / "val" / "a" / "smaller.jpg")
    data = training_data(tmp_path, seed=0)
    assert (stems(data.train), len(data.val)) == (set(map(str, range(1, 19))), 6)
    shutil.rmtree(tmp_path / "val")
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    data = training_data(tmp_path, seed=0)
    assert len(stems(data.train) | stems(data.val)) == len(data.train) + len(data.val) == 20


def test_each_of_several_datasets_is_validated_and_scored(tmp_path):
    save_photos(tmp_path / "split" / "train", range(10))
    save_photos(tmp_path / "split" / "val", range(10, 14))
    both = [tmp_path / "split", save_photos(tmp_path / "whole", range(100, 130))]
    data = training_data(both, seed=0)
    assert stems(data.val.subset(np.flatnonzero(data.val.sources == 0))) == {"10", "11", "12", "13"}
    assert 2 <= (data.val.sources == 1).sum() <= 12
    assert len(scoring_data(both).split) == 4 + 30
    assert stems(scoring_data(both, split="val", cards=[card_of(data)]).split) == stems(data.val)


def test_background_images_join_both_sides_with_their_sizes(tmp_path):
    boxes = {f"{seed}.jpg": [("cat", 0, 0, 9, 9)] for seed in range(10)}
    for seed, name in enumerate(boxes):
        save(photo(seed).resize((80, 60)), tmp_path / "cats" / name)
    write_voc(tmp_path / "cats", boxes)
    assert any("add --background" in line for line in training_data(tmp_path / "cats", seed=0).warnings)
    data = training_data(tmp_path / "cats", seed=0, background=save_photos(tmp_path / "empty", range(50, 53)))
    for split in (data.train, data.val):
        assert is_background(split).any()
        assert (is_background(split) == (np.diff(split.offsets) == 0)).all()
        assert (split.sizes[is_background(split)] == 64).all()
    assert not any("--background" in line for line in data.warnings)
    with pytest.raises(GridsightError, match="as a class of their own"):
        training_data(tmp_path / "empty", seed=0, background=tmp_path / "cats")
    with pytest.raises(GridsightError, match="not a folder of images"):
        training_data(tmp_path / "cats", seed=0, background=tmp_path / "absent")


def test_hashes_are_compact_and_damage_is_named(tmp_path):
    hashes = np.unique(np.random.default_rng(0).integers(2**40, size=100_000, dtype=np.uint64))
    text = encode_hashes(hashes)
    assert len(text) < 4.7 * len(hashes)
    assert (decode_hashes([text, encode_hashes(hashes[:0])]) == hashes).all()
    card = card_of(training_data(save_photos(tmp_path, range(4)), seed=0))
    for damaged in (text[:400], "not base64!", "파랑"):
        with pytest.raises(GridsightError, match="damaged"):
            scoring_data(tmp_path, cards=[replace(card, provenance=Provenance(seen=(damaged,)))])

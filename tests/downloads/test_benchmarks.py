"""Small files in the official formats. torchvision's downloaders fetch them from `file:` addresses."""

import hashlib
import io
import pickle
import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision import datasets

import gridsight
from gridsight.data import read_dataset
from gridsight.downloads import layouts, locate_dataset


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("urllib.response.addinfourl.length", None, raising=False)  # As an HTTP response has.
    monkeypatch.setattr(layouts, "CIFAR_HELD_OUT", 4)
    monkeypatch.setattr(layouts, "SVHN_HELD_OUT", 5)


def md5(content):
    return hashlib.md5(content).hexdigest()


def archive(path, files):
    """Returns its address and its checksum."""
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path.as_uri(), md5(path.read_bytes())


def planes(labels, seed):
    """(N, 3, 32, 32) noise whose top row of red holds the label."""
    pixels = np.random.default_rng(seed).integers(256, size=(len(labels), 3, 32, 32), dtype=np.uint8)
    pixels[:, 0, 0] = np.array(labels)[:, None]
    return pixels


def labels_and_marks(name):
    dataset = read_dataset(locate_dataset(name))
    pairs = {
        (dataset.classes[sample.labels[0]], Image.open(sample.path).getpixel((31, 0))[0])
        for split in dataset.splits.values()
        for sample in split
    }
    return {name: len(split) for name, split in dataset.splits.items()}, pairs


@pytest.mark.parametrize(
    ("name", "kind", "key"),
    [("cifar10", datasets.CIFAR10, "labels"), ("cifar100", datasets.CIFAR100, "fine_labels")],
)
def test_cifar(name, kind, key, tmp_path, monkeypatch):
    files = {
        file: pickle.dumps({"data": planes([0, 1] * 5, seed).reshape(10, -1), key: [0, 1] * 5}, protocol=2)
        for seed, (file, _) in enumerate(kind.train_list + kind.test_list)
    }
    meta = files[kind.meta["filename"]] = pickle.dumps({kind.meta["key"]: ["truck", "frog"]}, protocol=2)
    source = tmp_path / kind.filename
    url, checksum = archive(
        source, {f"{kind.base_folder}/{file}": content for file, content in files.items()}
    )
    for field in ("train_list", "test_list"):
        monkeypatch.setattr(kind, field, [[file, md5(files[file])] for file, _ in getattr(kind, field)])
    for field, value in {"url": url, "tgz_md5": checksum, "meta": {**kind.meta, "md5": md5(meta)}}.items():
        monkeypatch.setattr(kind, field, value)
    sizes = {"train": 10 * len(kind.train_list) - 4, "val": 4, "test": 10}
    assert labels_and_marks(name) == (sizes, {("truck", 0), ("frog", 1)})
    source.unlink()
    assert gridsight.check(name).splits["test"].images == 10


def test_svhn_joins_extra_to_train_and_calls_ten_zero(tmp_path, monkeypatch):
    parts = {}
    for seed, (part, labels) in enumerate(
        {"train": [10, 3] * 4, "extra": [7] * 9, "test": [10, 3, 7]}.items()
    ):
        path = tmp_path / f"{part}_32x32.mat"
        savemat(
            path, {"X": planes(labels, seed).transpose(2, 3, 1, 0), "y": np.array(labels, np.uint8)[:, None]}
        )
        parts[part] = [path.as_uri(), path.name, md5(path.read_bytes())]
    monkeypatch.setattr(datasets.SVHN, "split_list", parts)
    assert labels_and_marks("svhn") == ({"train": 12, "val": 5, "test": 3}, {("0", 10), ("3", 3), ("7", 7)})


@pytest.fixture
def voc(tmp_path, monkeypatch):
    picture = io.BytesIO()
    Image.new("RGB", (50, 40)).save(picture, "JPEG")
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>31</ymax></bndbox>"
    things = f"<object><name>train</name>{box}</object>"
    things += f"<object><name>cat</name><difficult>1</difficult>{box}</object>"
    for key, lists in {
        "2007": {"trainval": ["000005", "000007"]},
        "2007-test": {"test": ["000001"]},
        "2012": {
            "train": ["2008_000008"],
            "val": ["2008_000002"],
            "trainval": ["2008_000002", "2008_000008"],
        },
    }.items():
        entry, root = datasets.voc.DATASET_YEAR_DICT[key], f"VOCdevkit/VOC{key[:4]}"
        files = {f"{root}/ImageSets/Main/{name}.txt": "\n".join(ids).encode() for name, ids in lists.items()}
        # The 2012 archive also holds images of other challenges, which are in none of these lists.
        for stem in {"2007_000027"}.union(*lists.values()):
            files[f"{root}/JPEGImages/{stem}.jpg"] = picture.getvalue()
            files[f"{root}/Annotations/{stem}.xml"] = f"<annotation>{things}</annotation>".encode()
        url, checksum = archive(tmp_path / entry["filename"], files)
        monkeypatch.setitem(datasets.voc.DATASET_YEAR_DICT, key, {**entry, "url": url, "md5": checksum})


@pytest.mark.usefixtures("voc")
def test_voc_and_its_unions():
    old, new, test = ["000005", "000007"], ["2008_000002", "2008_000008"], ["000001"]
    for name, expected in {
        "voc2007": {"train": old, "test": test},
        "voc2012": {"train": new[1:], "val": new[:1]},
        "voc07+12": {"train": old + new, "test": test},
        "voc07++12": {"train": test + old + new},
    }.items():
        splits = read_dataset(locate_dataset(name)).splits
        assert {split: [path.stem for path in images.paths] for split, images in splits.items()} == expected
        assert splits["train"][0].ignored.tolist() == [False, True]


def test_a_wrong_download_is_named_and_leaves_no_dataset(tmp_path, monkeypatch):
    url, _ = archive(tmp_path / "wrong.tar.gz", {"page.html": b"moved"})
    monkeypatch.setattr(datasets.CIFAR10, "url", url)
    with pytest.raises(gridsight.GridsightError, match="cifar10: cannot be downloaded"):
        gridsight.check("cifar10")
    assert not (tmp_path / "cache" / "datasets" / "cifar10").exists()


def test_a_folder_of_that_name_wins(tmp_path):
    (tmp_path / "cifar10").mkdir()
    assert locate_dataset("cifar10").resolve() == tmp_path / "cifar10"

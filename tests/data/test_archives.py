import shutil
import stat
import zipfile

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import BOXES, boxes_of, labels_of, save_image, write, write_coco


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_zip_reads_as_its_folder_and_changes_are_seen(root, tmp_path):
    for boxes in (BOXES, BOXES, {**BOXES, "c.jpg": [("cat", 1, 2, 3, 4)]}):
        write_coco(root, boxes)
        dataset = read_dataset(shutil.make_archive(tmp_path / "pets", "zip", root))
        assert (boxes_of(dataset), dataset.name) == (boxes, "pets")
    assert len(list((tmp_path / "cache" / "unpacked").iterdir())) == 2


def test_zips_from_macos_and_windows(tmp_path):
    photo = save_image(tmp_path / "a.jpg").read_bytes()
    members = {"set\\cat\\a.jpg": photo, "set/cafXX/b.jpg": photo, "__MACOSX/set/._a.jpg": ""}
    path = pack(tmp_path / "parts.ZIP", members)
    write(path, path.read_bytes().replace(b"cafXX", "café".encode()))  # UTF-8 without its flag
    assert labels_of(read_dataset(path)) == {"a.jpg": "cat", "b.jpg": "café"}


def link():
    member = zipfile.ZipInfo("cat")
    member.external_attr = stat.S_IFLNK << 16
    return member


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("../a.jpg", 1, "outside its folder"),
        ("cat\\..\\..\\a.jpg", 1, "outside its folder"),
        ("/cat/a.jpg", 1, "outside its folder"),
        ("C:/cat/a.jpg", 1, "outside its folder"),
        (link(), 1, "is a link"),
        ("cat/a.jpg", 20 * 2**20, "100 times its size"),
    ],
)
def test_unsafe_members_are_refused_before_anything_is_written(tmp_path, cache, name, size, message):
    with pytest.raises(GridsightError, match=message):
        read_dataset(pack(tmp_path / "bad.zip", {name: bytes(size)}))
    assert not cache.exists()


def test_a_damaged_zip_leaves_no_files(tmp_path, cache):
    path = pack(tmp_path / "bad.zip", {"cat/a.jpg": "a", "dog/b.jpg": bytes(range(256))})
    whole = path.read_bytes()
    for content in (whole[:100], whole[:150] + b"damage" + whole[156:]):
        with pytest.raises(GridsightError, match=r"bad\.zip: cannot be unpacked"):
            read_dataset(write(path, content))
    assert not list(cache.rglob("*.jpg"))

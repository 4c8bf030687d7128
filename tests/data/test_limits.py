import os
import tracemalloc

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import limits, read_dataset
from tests.data.examples import write, write_yolo

ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
ALIASES = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 10}]\n" for level in range(12))
DEEP = 100_000


def assert_refused_cheaply(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(GridsightError, match=f"{path.name}.*{message}"):
            read_dataset(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


CASES = {
    "entities.xml": (f'<!DOCTYPE x [<!ENTITY e0 "ha">{ENTITIES}]><annotation>&e12;</annotation>', "entity"),
    "external.xml": ('<!DOCTYPE x [<!ENTITY e SYSTEM "other.txt">]><annotations>&e;</annotations>', "entity"),
    "deep.xml": ("<annotation>" + "<a>" * DEEP, "nested deeper"),
    "deep.json": ('{"images": [], "info": ' + "[" * 20 * DEEP + "]" * 20 * DEEP + "}", "nested too deeply"),
    "deep.yaml": ("names: " + "[" * DEEP, "nested deeper"),
    "aliases.yaml": (f"a0: &a0 [x]\n{ALIASES}names: *a12", "aliases"),
    "long.csv": ("image,label\n" + "a" * 2 * limits.MAX_LINE_CHARACTERS, "line is longer"),
}


@pytest.mark.parametrize("name", CASES)
def test_files_built_to_exhaust_are_refused(root, name):
    text, message = CASES[name]
    assert_refused_cheaply(write(root / name, text), message)


@pytest.mark.parametrize(
    ("name", "start", "limit"),
    [
        ("big.json", '{"images": [', limits.MAX_DATASET_FILE_BYTES),
        ("big.csv", "image,label\n", limits.MAX_DATASET_FILE_BYTES),
        ("cvat.xml", "<annotations>", limits.MAX_DATASET_FILE_BYTES),
        ("a.xml", "<annotation>", limits.MAX_SMALL_FILE_BYTES),
        ("big.yaml", "names:", limits.MAX_YAML_BYTES),
    ],
)
def test_oversized_files_are_refused_unread(root, name, start, limit):
    path = write(root / name, start)
    os.truncate(path, limit + 1)  # sparse, so it takes no space
    assert_refused_cheaply(path, "larger than the limit")


def test_a_few_aliases_are_fine(root):
    write(write_yolo(root), "train: &all images\nval: *all\nnames: [cat, dog]")
    assert list(read_dataset(root).splits) == ["train", "val"]

import json

import pytest
from click.testing import CliRunner

from gridsight.cli.check import check
from tests.data.examples import save_images, write, write_coco


def run(*arguments):
    return CliRunner().invoke(check, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def labels(tmp_path):
    save_images(tmp_path / "photos")
    return write_coco(tmp_path / "labels")


def test_json_has_the_documented_shape(tmp_path, labels):
    write(tmp_path / "photos" / "b.jpg", "")
    result = run(labels, "--images", tmp_path / "photos", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1
    assert (report["task"], report["format"], report["classes"]) == (
        "detection",
        "coco",
        ["cat", "golden retriever"],
    )
    assert (report["splits"]["all"]["images"], report["splits"]["all"]["boxes"]) == (3, 3)
    assert [(problem["level"], problem["file"], problem["message"]) for problem in report["problems"]] == [
        ("error", str(tmp_path / "photos" / "b.jpg"), "the file is empty")
    ]


def test_text_has_counts_and_sizes(tmp_path, labels):
    result = run(labels, "--images", tmp_path / "photos")
    assert result.exit_code == 0
    assert ["golden", "retriever", "2", "2"] in [line.split() for line in result.stdout.splitlines()]
    assert "min 14" in result.stdout
    assert result.stdout.endswith(f"warnings: 0\nNext: gridsight train {labels} --images {tmp_path}/photos\n")


def test_names_are_shown_not_obeyed(tmp_path):
    save_images(tmp_path, ["[bold]:cat:/a.jpg", "\x1b[2Jdog/b.jpg"])
    write(tmp_path / "\x1b[2Jdog" / "c.jpg", "")
    output = run(tmp_path).stdout
    assert "[bold]:cat:" in output
    assert output.count(r"\x1b[2Jdog") == 2
    assert "\x1b" not in output


def test_warnings_alone_exit_0(shared):
    result = run(shared / "bccd")
    assert result.exit_code == 0
    assert "BloodImage_00343.xml:50: the box (181, 329, 181, 329)" in result.stdout


def test_like_problems_are_grouped_and_the_next_step_comes_last(tmp_path, labels):
    save_images(tmp_path / "labels", [f"{number}.jpg" for number in range(9)] + ["a.jpg", "b.jpg"])
    lines = run(labels.parent).stdout.splitlines()
    assert lines[0] == "error: missing or unreadable images (1)"
    assert (lines[2], lines[6]) == ("warning: images without labels (9)", "  and 6 more, which --json lists")
    assert lines[-1].startswith("Next: restore the images")


def test_several_datasets_and_chosen_classes(tmp_path):
    save_images(tmp_path, ["x/cat/a.jpg", "x/dog/b.jpg", "y/dog/c.jpg", "y/newt/d.jpg"])
    report = json.loads(run(tmp_path / "x", tmp_path / "y", "--classes", "dog,newt", "--json").stdout)
    assert (report["classes"], report["splits"]["all"]["images"]) == (["dog", "newt"], 3)

"""The docs' commands, snippets and links, so that they cannot rot."""

import inspect
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest

import gridsight
from gridsight.cli import app
from gridsight.inference.model import Options
from gridsight.training.arguments import flatten
from gridsight.training.recipes.classifier import CLASSIFIER
from gridsight.training.recipes.detector import DETECTOR
from tests.inference.blobs import moving, write_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TINY = "densenet_7_4"
RUN_ELSEWHERE = ("deployment.md", "serving.md")
"""Their snippets have tests of their own: without gridsight, and against a live server."""
WRITING_OPTIONS = ("--out", "--draw", "--csv", "--report")


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[words.index("gridsight") + 1 :] for words in lines if "gridsight" in words]


def quickly(words, data):
    """A command as written, but for one epoch of small images, with a small network on one device."""
    if words[0] == "optimize":
        return [*words, "--minutes", "0.01"]
    if words[:2] == ["eval", "vgg16"]:  # Converting its 550 MB would take longer than all the rest.
        return ["imagenet" if word == "DATA" else word for word in words] + ["--engine", "torch"]
    if words[0] != "train":
        return words
    budget = ("--minutes", "--epochs", "--devices")
    words = [word for before, word in pairwise(["", *words]) if before not in budget and word not in budget]
    if words[1] in ("my-data", "DATA") and not {"--model", "--weights"} & set(words):
        words += ["--model", TINY]
    words = [word.replace("rfcn_resnet101", "rfcn_resnet18") for word in words]
    size = "64" if data[words[1]].name == "scenes" else "32"
    return [*words, "--epochs", "1", "--size", size, "--set", "batch_size=20"]


@pytest.mark.usefixtures("unwarmed")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_can_be_followed(page, colours, scenes, classifier, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = dict.fromkeys(("my-data", "my-photos", "DATA", "cifar10"), colours)
    data |= dict.fromkeys(("my-boxes", "voc07+12", "data/voc07"), scenes)
    for name, folder in data.items():
        shutil.copytree(folder, name)
    image = scenes / "val" / "000.jpg" if page.name == "detector.md" else colours / "green" / "0.png"
    folders = ("new-images", "imagenet/goldfish", "empty-scenes", "other-empty-scenes")
    for copy in map(Path, ("photo.jpg", "smear.jpg", *(f"{folder}/a.jpg" for folder in folders))):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, copy)
    write_video("street.mp4", moving(4))
    if "gridsight train" not in page.read_text("utf-8"):  # The page begins with a model that the user has.
        shutil.copytree(classifier.folder, "runs/my-data")
        if "runs/cells" in page.read_text("utf-8"):
            shutil.copytree(request.getfixturevalue("detector").folder, "runs/cells")
    if page.name in ("deployment.md", "installing.md"):
        gridsight.export(classifier.folder, "model.onnx")
    for language, code in blocks(page):
        if language == "python" and page.name not in RUN_ELSEWHERE:
            exec(re.sub(r"minutes=\d+", f"epochs=1, model='{TINY}'", code), {})
        for words in commands(code) if language == "sh" else ():
            assert app.commands[words[0]].make_context(words[0], words[1:]).params
            if words[0] == "serve":  # It never returns.
                continue
            app(quickly(words, data), standalone_mode=False)
            assert capsys.readouterr().out
            made = [path for option, path in pairwise(words) if option in WRITING_OPTIONS]
            assert all(map(Path.exists, map(Path, made)))
    assert all(
        (ROOT / script).exists() for script in re.findall(r"benchmarks/\w+\.py", page.read_text("utf-8"))
    )


def test_the_api_page_has_every_name_and_keyword():
    words = set(
        re.findall(
            r"\w+",
            " ".join(
                re.findall(
                    "`+(.*?)`+", re.sub(r"(?s)```.*?```", "", (ROOT / "docs/api.md").read_text("utf-8"))
                )
            ),
        )
    )
    functions = (gridsight.train, gridsight.load, gridsight.evaluate, gridsight.check, gridsight.optimize)
    keywords = {name for function in functions for name in inspect.signature(function).parameters}
    assert {*gridsight.__all__, *keywords, *Options.__annotations__} - words == set()


@pytest.mark.parametrize(("recipe", "page"), [(CLASSIFIER, "classifier.md"), (DETECTOR, "detector.md")])
def test_every_setting_is_documented(recipe, page):
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("training.md", page))
    assert [key for key in flatten(msgspec.to_builtins(recipe)) if f"`{key}`" not in text] == []


def test_the_examples_in_help_parse():
    for command in app.commands.values():
        for name, *arguments in commands(command.epilog.partition("Examples:")[2]):
            assert app.commands[name].make_context(name, arguments).command is command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]

"""The docs' commands, snippets and links, so that they cannot rot."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from gridsight.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[words.index("gridsight") + 1 :] for words in lines if "gridsight" in words]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_scripts_exist(page):
    for language, code in blocks(page):
        if language == "python":
            compile(code, page, "exec")
        for name, *arguments in commands(code) if language == "sh" else ():
            assert app.commands[name].make_context(name, arguments).params
    assert all(
        (ROOT / script).exists() for script in re.findall(r"benchmarks/\w+\.py", page.read_text("utf-8"))
    )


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


@pytest.mark.usefixtures("unwarmed")
@pytest.mark.parametrize(
    ("guide", "data", "name", "made"),
    [
        ("classifier.md", "colours", "my-photos", {"answers.csv", "why.png"}),
        ("detector.md", "scenes", "my-boxes", {"boxes.csv", "drawn", "drawn.jpg", "scores.html"}),
    ],
)
def test_a_guide_can_be_followed(guide, data, name, made, request, tmp_path, monkeypatch):
    """As written, but with a few small steps in place of the minutes."""
    monkeypatch.chdir(tmp_path)
    image = next(shutil.copytree(request.getfixturevalue(data), Path(name)).rglob("*0.*g"))
    Path("new-images").mkdir()
    for copy in ("photo.jpg", "new-images/a.jpg"):
        shutil.copy(image, copy)
    for language, code in blocks(ROOT / "docs" / guide):
        if language == "python":
            exec(code, {})
        for words in (
            commands(re.sub(r"--minutes \d+", "--epochs 1 --size 64", code)) if language == "sh" else ()
        ):
            app(words, standalone_mode=False)
    assert made <= {path.name for path in tmp_path.iterdir()}
    assert Path("runs", name, "report.html").exists()

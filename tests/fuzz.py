"""Damages label files and model cards at random: `python -m tests.fuzz --minutes 10`.

Each must be read or refused with one line. A traceback or a hang is a fault, and its input is kept.
"""

import argparse
import collections
import logging
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import torch

from gridsight import GridsightError
from gridsight.core.card import METADATA_KEY, Card
from gridsight.data import training_data
from gridsight.networks import build_for
from tests.data.examples import WRITERS, save_image, save_images, write
from tests.data.tools import TOOLS
from tests.stored.test_stored import FORMATS, expected

HANG_SECONDS = 10
TOKENS = [
    *(
        word.encode()
        for word in ("-1", "0", "1e999", "nan", "null", "true", "[]", "{}", '""', "..", "/", "개", "²")
    ),
    *(
        b"9" * 30,
        b"[" * 3000,
        b"<a>" * 3000,
        b"\0",
        b"\xff\xfe",
        b"\\ud800",
        b"&a;",
        b"*a",
        b"!!set",
        b"\r",
        b'"',
    ),
    *(b"x" * 5000, b"~", b"\n", b";", b"\t", b"0.5", b"4096"),
]

OTHER_FILES = {
    "labels.csv": "image,label,patient\na.jpg,cat,1\nb.jpg,dog,2\nc.jpg,cat,\n",
    "tags.csv": "image,tags\na.jpg,\"['cat', 'dog']\"\nb.jpg,dog cat\nc.jpg,\n",
    "flags.csv": "path,site,cat,dog\na.jpg,north,1.0,-1.0\nb.jpg,south,0.0,1.0\nc.jpg,north,,1\n",
    "train.txt": "images/a.jpg 0\nimages/b.jpg 1\nimages/c.jpg 0\n",
    "choices.csv": 'annotation_id,annotator,choice,image\n1,1,cat,a\n2,1,"{""choices"": [""dog""]}",b',
}


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        words = list(re.finditer(rb"[\w.]+|\[[^\[\]]*\]|\{[^{}]*\}", content))
        # Replacing a whole word or value leaves the syntax sound, and so reaches the checks behind it.
        if words and chance.random() < 0.7:
            start, end = chance.choice(words).span()
        else:
            end = (start := chance.randint(0, len(content))) + chance.choice([0, 1, 8, 100])
        choices = [chance.choice(TOKENS), chance.randbytes(2), content[start:end] * 2, b""]
        choices.append(chance.choice(words)[0] if words else b"")
        content = content[:start] + chance.choices(choices, [6, 1, 1, 1, 3])[0] + content[end:]
    return content


def read_card(path):
    card = Card.from_metadata({METADATA_KEY: path.read_text(errors="replace")}, path)
    with torch.device("meta"):
        build_for(card)


def targets(folder):
    """Each file to damage, and what reads it."""
    for form, write_labels in (WRITERS | TOOLS).items():
        save_images((root := folder / form) / "images")
        write_labels(root)
        labels = (path for path in root.rglob("*.*") if path.suffix != ".jpg")
        yield from ((form, path, lambda _, root=root: training_data(root, seed=0)) for path in labels)
    for name, text in OTHER_FILES.items():
        save_images(folder / name / "images")
        yield name, write(folder / name / name, text), lambda path: training_data(path.parent, seed=0)
    with zipfile.ZipFile(folder / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("cat/a.png", "dog/b.png"):
            archive.write(save_image(folder / "packed" / name, (2, 2)), name)
    yield "zip", folder / "set.zip", lambda path: training_data(path, seed=0)
    header = expected(FORMATS[-1])["fast"]["header"]
    yield "card", write(folder / "card.json", header[METADATA_KEY]), read_card


def fuzz(folder, seconds, seed):
    """Returns how many cases each form had, and the traceback of each distinct fault."""

    def hang(*_):
        raise RuntimeError("no answer in time")

    chance, counts, faults = random.Random(seed), collections.Counter(), {}
    files, end = list(targets(folder)), time.monotonic() + seconds
    signal.signal(signal.SIGALRM, hang)
    while time.monotonic() < end:
        form, path, read = chance.choice(files)
        sound = path.read_bytes()
        path.write_bytes(content := damaged(sound, chance))
        counts[form] += 1
        signal.alarm(HANG_SECONDS)
        try:
            read(path)
        except GridsightError:
            pass
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (key := (place.filename, place.lineno)) not in faults:
                kept = write(folder / "faults" / f"{len(faults)}-{path.name}", content)
                faults[key] = f"{kept}\n{traceback.format_exc(limit=-6)}"
                print(faults[key], flush=True)
        finally:
            signal.alarm(0)
            path.write_bytes(sound)
    return counts, faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable()
    os.environ["GRIDSIGHT_CACHE"] = tempfile.mkdtemp()
    warnings.simplefilter("error", RuntimeWarning)
    counts, faults = fuzz(Path(tempfile.mkdtemp()), 60 * arguments.minutes, arguments.seed)
    print(f"{counts.total():,} cases {dict(counts)}; {len(faults)} faults")
    sys.exit(bool(faults))

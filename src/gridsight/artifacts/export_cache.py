"""Each model's export, made once and kept, so that later predictions import no torch."""

import functools
import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gridsight.artifacts.model_file import EXPORT, StoredModel
from gridsight.core.choices import Precision
from gridsight.inference.cache import entry_for, find, store

if TYPE_CHECKING:
    from gridsight.inference.engines.openvino import OpenVinoEngine

log = logging.getLogger("gridsight")


def _cache_entry(stored: StoredModel) -> Path:
    return entry_for(stored.path, msgspec.json.encode(stored.card), _graph_code())


def export_slot(stored: StoredModel) -> Path:
    return _cache_entry(stored) / "model.onnx"


def cached_export(stored: StoredModel) -> Path:
    """The model's ONNX form."""
    if found := stored.path if stored.is_export else find(export_slot(stored)):
        return found
    from gridsight.artifacts.export import export
    from gridsight.artifacts.weights import load_graph

    graph = load_graph(stored)
    log.info("Converting %s for the fast engine; this happens once", stored.name)
    return store(export_slot(stored), functools.partial(export, graph))


def fast_engine(stored: StoredModel, precision: Precision = "auto") -> "OpenVinoEngine":
    from gridsight.inference.engines.openvino import OpenVinoEngine

    return OpenVinoEngine(cached_export(stored), stored.card, precision, _cache_entry(stored))


def copy_export(stored: StoredModel, path: Path) -> None:
    source = cached_export(stored)
    with EXPORT.writing(path) as scratch:
        shutil.copyfile(source, scratch)


@functools.cache
def _graph_code() -> bytes:
    """The source that shapes an export. With it in the key, no upgrade is ever served a stale graph."""
    here = Path(__file__).parent
    files = [
        here / "export.py",
        here / "graph.py",
        here / "foreign.py",
        *(here.parent / "networks").rglob("*.py"),
    ]
    return b"".join(file.read_bytes() for file in sorted(files))

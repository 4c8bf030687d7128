"""Each model's export, made once and kept, so that later predictions import no torch."""

import functools
import logging
from pathlib import Path

import msgspec

from gridsight.artifacts.model_file import StoredModel
from gridsight.core.errors import GridsightError
from gridsight.inference.cache import entry_for, make_room

log = logging.getLogger("gridsight")


def cache_entry(stored: StoredModel) -> Path:
    return entry_for(stored.path, msgspec.json.encode(stored.card), _graph_code())


def export_path(stored: StoredModel) -> Path:
    """Where the model's ONNX form is, or will be."""
    return stored.path if stored.is_export else cache_entry(stored) / "model.onnx"


def cached_export(stored: StoredModel) -> Path:
    path = export_path(stored)
    if not path.is_file():
        log.info("Converting %s for the fast engine; this happens once", stored.name)
        from gridsight.artifacts.export import export
        from gridsight.artifacts.weights import load_graph

        graph = load_graph(stored)
        make_room()
        try:
            export(graph, path)
        except GridsightError as error:
            raise GridsightError(f"{error}; set GRIDSIGHT_CACHE to a writable folder") from error
    return path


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

"""Each model's export, made once and kept, so that later predictions import no torch."""

import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gridsight.artifacts.model_file import EXPORT, StoredModel
from gridsight.core.choices import Precision
from gridsight.core.errors import GridsightError
from gridsight.core.threads import TORCH_LOCK
from gridsight.inference.cache import entry_for, find, store

if TYPE_CHECKING:
    from gridsight.inference.engines.openvino import OpenVinoEngine

log = logging.getLogger("gridsight")


def _cache_entry(stored: StoredModel) -> Path:
    return entry_for(stored.path, msgspec.json.encode(stored.card), graph_code())


def export_slot(stored: StoredModel) -> Path:
    return _cache_entry(stored) / "model.onnx"


def cached_export(stored: StoredModel) -> Path | bytes:
    """The model's ONNX form: a file, or where the cache cannot hold one, its content."""
    if found := stored.path if stored.is_export else find(export_slot(stored)):
        return found
    with TORCH_LOCK:  # Another thread may have converted it while this one waited.
        return find(export_slot(stored)) or _convert(stored)


def export_bytes(stored: StoredModel) -> bytes:
    export = cached_export(stored)
    return export if isinstance(export, bytes) else export.read_bytes()


def _convert(stored: StoredModel) -> Path | bytes:
    from gridsight.artifacts.export import Trace
    from gridsight.artifacts.weights import load_graph

    graph = load_graph(stored)
    log.info("Converting %s for the fast engine; this happens once", stored.name)
    content = Trace(graph).filled(graph)
    try:
        return store(export_slot(stored), lambda path: path.write_bytes(content))
    except GridsightError as error:
        log.warning("%s; set GRIDSIGHT_CACHE to a writable folder, to start faster", error)
        return content


def fast_engine(stored: StoredModel, precision: Precision = "auto") -> "OpenVinoEngine":
    from gridsight.inference.engines.openvino import OpenVinoEngine

    return OpenVinoEngine(cached_export(stored), stored.card, precision, _cache_entry(stored))


def copy_export(stored: StoredModel, path: Path) -> None:
    content = export_bytes(stored)
    with EXPORT.writing(path) as scratch:
        scratch.write_bytes(content)


@functools.cache
def graph_code() -> bytes:
    """The source that shapes an export. With it in the key, no upgrade is ever served a stale graph."""
    here = Path(__file__).parent
    files = [
        *(here / f"{name}.py" for name in ("export", "graph", "onnx_operators", "tracing")),
        *(here.parent / "networks").rglob("*.py"),
    ]
    return b"".join(file.read_bytes() for file in sorted(files))

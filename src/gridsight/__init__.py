"""Train, evaluate and run image classifiers and the R-FCN detector."""

import importlib
from typing import TYPE_CHECKING, Any

from gridsight.core.lazy import import_name

if TYPE_CHECKING:
    from gridsight.api.catalog import models as models
    from gridsight.api.check import check as check
    from gridsight.api.demo import demo as demo
    from gridsight.api.evaluate import evaluate as evaluate
    from gridsight.api.explain import explain as explain
    from gridsight.api.export import export as export
    from gridsight.api.load import features as features
    from gridsight.api.load import load as load
    from gridsight.api.optimize import optimize as optimize
    from gridsight.api.serve import serve as serve
    from gridsight.api.train import train as train
    from gridsight.api.write import writer as writer
    from gridsight.core.errors import GridsightError as GridsightError
    from gridsight.core.errors import Interrupted as Interrupted
    from gridsight.core.errors import UnreadableImage as UnreadableImage
    from gridsight.core.results import Classification as Classification
    from gridsight.core.results import Detections as Detections
    from gridsight.core.results import Failure as Failure
    from gridsight.inference.evaluation import Evaluation as Evaluation
    from gridsight.inference.model import Model as Model
    from gridsight.inference.summary import Totals as Totals
    from gridsight.inference.summary import records as records
    from gridsight.optimize.outcome import Optimization as Optimization
    from gridsight.training.callbacks import Callback as Callback
    from gridsight.training.run_folder import Run as Run

_HOMES = {
    "check": "api.check",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "export": "api.export",
    "features": "api.load",
    "load": "api.load",
    "models": "api.catalog",
    "optimize": "api.optimize",
    "records": "inference.summary",
    "serve": "api.serve",
    "train": "api.train",
    "writer": "api.write",
    "Callback": "training.callbacks",
    "Classification": "core.results",
    "Detections": "core.results",
    "Evaluation": "inference.evaluation",
    "Failure": "core.results",
    "GridsightError": "core.errors",
    "Interrupted": "core.errors",
    "Model": "inference.model",
    "Optimization": "optimize.outcome",
    "Run": "training.run_folder",
    "Totals": "inference.summary",
    "UnreadableImage": "core.errors",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    # A package's first import binds its name here. That is done and undone now, to leave the function's free.
    importlib.import_module(f"{__name__}.optimize")
    del globals()["optimize"]

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        return import_name(__name__, _HOMES, name)

    def __dir__() -> list[str]:
        return __all__

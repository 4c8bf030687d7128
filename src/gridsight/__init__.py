"""Train, evaluate and run image classifiers and the R-FCN detector."""

import importlib
from typing import TYPE_CHECKING, Any

from gridsight.core.lazy import import_name

if TYPE_CHECKING:
    from gridsight.api.catalog import models as models
    from gridsight.api.checking import check as check
    from gridsight.api.demo import demo as demo
    from gridsight.api.evaluating import evaluate as evaluate
    from gridsight.api.explaining import explain as explain
    from gridsight.api.exporting import export as export
    from gridsight.api.loading import features as features
    from gridsight.api.loading import load as load
    from gridsight.api.optimizing import optimize as optimize
    from gridsight.api.training import train as train
    from gridsight.core.errors import GridsightError as GridsightError
    from gridsight.core.errors import Interrupted as Interrupted
    from gridsight.core.errors import UnreadableImage as UnreadableImage
    from gridsight.core.results import Classification as Classification
    from gridsight.core.results import Detections as Detections
    from gridsight.core.results import Failure as Failure
    from gridsight.inference.evaluation import Evaluation as Evaluation
    from gridsight.inference.model import Model as Model
    from gridsight.optimizing.outcome import Optimization as Optimization
    from gridsight.training.storage.run_folder import Run as Run

_HOMES = {
    "check": "api.checking",
    "demo": "api.demo",
    "evaluate": "api.evaluating",
    "explain": "api.explaining",
    "export": "api.exporting",
    "features": "api.loading",
    "load": "api.loading",
    "models": "api.catalog",
    "optimize": "api.optimizing",
    "train": "api.training",
    "Classification": "core.results",
    "Detections": "core.results",
    "Evaluation": "inference.evaluation",
    "Failure": "core.results",
    "GridsightError": "core.errors",
    "Interrupted": "core.errors",
    "Model": "inference.model",
    "Optimization": "optimizing.outcome",
    "Run": "training.storage.run_folder",
    "UnreadableImage": "core.errors",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        return import_name(__name__, _HOMES, name)

    def __dir__() -> list[str]:
        return __all__

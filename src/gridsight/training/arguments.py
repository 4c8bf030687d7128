"""What the user asked `train` for, as plain data that is checked at once and can be sent to a worker."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from gridsight.core.choices import Precision, Preference, require_choice, require_minutes
from gridsight.core.errors import GridsightError
from gridsight.data import TrainingData

RECIPE_NAMES = (
    "fast",
    "paper",
    "paper-cifar",
    "paper-cifar-unaugmented",
    "paper-svhn",
    "paper-coco",
    "tutorial",
)
FREE_ON_RESUMING = ("pass_size", "compile")
"""Running out of memory, or moving to a machine with no compiler, must not be the end of a run."""


class Overrides(msgspec.Struct, frozen=True):
    """A built-in recipe's name, and the user's changes to it."""

    base: str = "fast"
    values: dict[str, Any] = {}
    """By dotted key."""
    origins: dict[str, str] = {}
    """For messages: where each key was written."""

    @classmethod
    def read(cls, recipe: str, settings: Mapping[str, object]) -> Self:
        """`recipe` is a name or a TOML file, over which `settings` win. Their keys may be dotted paths."""
        written = _read_toml(Path(recipe)) if recipe.lower().endswith(".toml") else {"base": recipe}
        if (base := str(written.pop("base", "fast"))) not in RECIPE_NAMES:
            names = ", ".join(RECIPE_NAMES)
            raise GridsightError(f"{base}: no such recipe; give a .toml file or one of: {names}")
        from_file, given = flatten(written), flatten(settings)
        origins = dict.fromkeys(from_file, recipe) | dict.fromkeys(given, "settings")
        return cls(base, from_file | given, origins)


class TrainArguments(msgspec.Struct, frozen=True, kw_only=True):
    data: tuple[str, ...]
    classes: tuple[str, ...] | None
    background: str | None
    images: str | None
    model: str | None
    weights: str | None
    overrides: Overrides
    prefer: Preference
    minutes: float | None
    seed: int
    out: str | None
    resume: bool
    device: str
    precision: Precision

    def __post_init__(self) -> None:
        require_choice(self.precision, Precision)
        require_choice(self.prefer, Preference)
        if self.prefer != "accuracy" and self.overrides.base != "fast":
            raise GridsightError(f"prefer {self.prefer}: needs the fast recipe, not {self.overrides.base}")
        if self.minutes is not None and self.overrides.origins.get("epochs") == "settings":
            raise GridsightError("give minutes or epochs, not both")
        if self.minutes is not None:
            require_minutes(self.minutes)
        if not 0 <= self.seed < 2**63:
            raise GridsightError(f"seed {self.seed}: must be from 0 to 2^63 - 1")

    def identity(self, data: TrainingData) -> dict[str, Any]:
        """All that decides the result. It goes through JSON, so that it compares equal to a stored one."""
        asked = {
            "model": self.model,
            "weights": self.weights and Path(self.weights).name,
            "seed": self.seed,
            "minutes": self.minutes,
            "prefer": None if self.prefer == "accuracy" else self.prefer,
            "recipe": self.overrides.base,
            **{key: value for key, value in self.overrides.values.items() if key not in FREE_ON_RESUMING},
        }
        given = {key: value for key, value in asked.items() if value is not None}
        return msgspec.json.decode(msgspec.json.encode({**data.fingerprint, **given}, enc_hook=repr))


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise GridsightError(f"{path}: cannot be read as a recipe ({error})") from error

"""A model file that leaves out its frozen backbone, and names the hub's copy. `rfcn` is shipped as one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from gridsight.artifacts.hub import PINNED
from gridsight.core.errors import GridsightError

RFCN_FILE = Path(__file__).with_name("rfcn.safetensors")
BACKBONE_PREFIX = "backbone."
_METADATA_KEY = "gridsight.backbone"


class HubBackbone(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The published weights that a slim file's own layers were trained on."""

    repository: str
    revision: str
    sha256: str

    @classmethod
    def pinned(cls, repository: str) -> Self:
        if repository not in PINNED:
            raise GridsightError(f"{repository}: is not among the pinned weights; start from one that is")
        return cls(repository, *PINNED[repository])

    def to_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: msgspec.json.encode(self).decode()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], file: Path) -> Self | None:
        """None for a whole file. Only pinned weights are fetched, so no file can ask for other downloads."""
        if _METADATA_KEY not in metadata:
            return None
        try:
            named = msgspec.json.decode(metadata[_METADATA_KEY], type=cls)
        except msgspec.DecodeError as error:
            raise GridsightError(f"{file}: is damaged ({error}); copy it again") from error
        if PINNED.get(named.repository) != (named.revision, named.sha256):
            raise GridsightError(
                f"{file}: needs revision {named.revision} of {named.repository}, which this release does not "
                "use; open it with the release that it came with"
            )
        return named

"""Files from Hugging Face, checked by SHA-256. Once downloaded, they open without the network."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gridsight.artifacts.model_file import MODEL_FILE
from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder, replacing
from gridsight.core.telemetry import silent_hub
from gridsight.inference.cache import content_digest, digest, optional

log = logging.getLogger("gridsight")


class Pin(NamedTuple):
    revision: str
    """The commit, so that a later change to the repository neither breaks nor alters a default."""
    sha256: str
    """Of its weights."""


PINNED = {
    "facebook/detr-resnet-50": Pin(
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "timm/densenet121.ra_in1k": Pin(
        "92007b6200e0b4a4fe68cb4e3947022a928aaaae",
        "eae900d8ae5b3716efa7f443fcc692aeb5a7f01f72581835c03c8c495f9eda10",
    ),
    "timm/densenet121.tv_in1k": Pin(
        "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    ),
    "timm/mobilenetv3_large_100.ra_in1k": Pin(
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    ),
    "timm/mobilenetv3_small_100.lamb_in1k": Pin(
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
    ),
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": Pin(
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet18.tv_in1k": Pin(
        "bbd144b3e5565108aad885f145491d11bc6ce807",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "timm/resnet50.tv_in1k": Pin(
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    "timm/vgg16.tv_in1k": Pin(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    "timm/vit_small_patch14_dinov2.lvd142m": Pin(
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
}
"""The weights that gridsight is tested with, which include all of its defaults."""


class _Stopwatch(threading.local):
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - started


class _Outage(NamedTuple):
    """A timeout, remembered so that a run which looks for several models waits for only one."""

    cause: str
    until: float


_OUTAGE_SECONDS = 30
_outage = _Outage("", 0)
_download_clock = _Stopwatch()


def seconds_spent_downloading() -> float:
    """This thread's total so far, which a time budget does not count."""
    return _download_clock.seconds


def weights_file(repository: str) -> Path:
    """The repository's weights, checked against the pin, or else against what the hub stated for them."""
    weights = fetch(repository, MODEL_FILE)
    if weights is None:
        raise GridsightError(f"{repository}: has no {MODEL_FILE} on Hugging Face; choose a model that has")
    expected = PINNED[repository].sha256 if repository in PINNED else None
    with suppress(OSError):
        expected = expected or _stated_hash(repository, weights.parent.name).read_text()
    if expected and content_digest(weights) != expected:
        raise GridsightError(
            f"{weights.resolve()}: does not have the SHA-256 of {repository}; delete it, and try again"
        )
    return weights


def is_cached(repository: str) -> bool:
    return _cached(repository, MODEL_FILE) is not None


def fetch(repository: str, name: str) -> Path | None:
    """A file's place in Hugging Face's cache, downloaded if need be; None if the repository lacks it."""
    return _cached(repository, name) or _download(repository, name)


def _revision(repository: str) -> str | None:
    return PINNED[repository].revision if repository in PINNED else None


def _stated_hash(repository: str, revision: str) -> Path:
    """Where the hub's word is kept. The names in its own cache need not be SHA-256s: Xet's are not."""
    return cache_folder() / "hub" / digest(repository.encode(), revision.encode())


def _cached(repository: str, name: str) -> Path | None:
    from huggingface_hub import constants

    # Its documented `refs` and `snapshots`. Importing the client to ask would take a sixth of a prediction.
    home = Path(constants.HF_HUB_CACHE, "--".join(("models", *repository.split("/"))))
    with suppress(OSError):
        revision = _revision(repository) or (home / "refs" / "main").read_text()
        if (file := home / "snapshots" / revision / name).is_file():
            return file
    return None


def _download(repository: str, name: str) -> Path | None:
    from huggingface_hub import (
        errors,
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    global _outage
    revision = _revision(repository)
    try:
        # The client also remembers which files a repository lacks.
        if (cached := try_to_load_from_cache(repository, name, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        if time.monotonic() < _outage.until:
            raise ConnectionError(_outage.cause)
        with silent_hub(), _download_clock.running():
            # Asked once by itself first: a download would retry an unreachable hub for half a minute.
            with suppress(errors.RemoteEntryNotFoundError):
                stated = get_hf_file_metadata(hf_hub_url(repository, name, revision=revision))
                if name == MODEL_FILE:
                    log.info("Downloading %s from Hugging Face", repository)
                    _note_hash(repository, stated.commit_hash or "", stated.etag or "")
            return Path(hf_hub_download(repository, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.RepositoryNotFoundError as error:
        raise GridsightError(
            f"{repository}: no such file, and no such public model on Hugging Face; check its spelling"
        ) from error
    except Exception as error:  # The client lets each transport's own errors through.
        cause = str(error.__cause__ or error).strip().split("\n")[0] or type(error).__name__
        if "Timeout" in type(error).__name__:
            _outage = _Outage(cause, time.monotonic() + _OUTAGE_SECONDS)
        raise GridsightError(
            f"{repository}: cannot be downloaded from Hugging Face ({cause}); "
            "check the connection, or name a model file"
        ) from error


def _note_hash(repository: str, revision: str, etag: str) -> None:
    """A large file's ETag is its SHA-256, however the hub stores it."""
    if re.fullmatch("[0-9a-f]{64}", etag):
        with optional(), replacing(_stated_hash(repository, revision)) as scratch:
            scratch.write_text(etag)

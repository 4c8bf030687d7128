"""Tensors from other libraries' files, under the names that our networks have for them."""

from collections.abc import Mapping

from torch import Tensor

from gridsight.networks import Classifier, backbone_spec


def translate(tensors: Mapping[str, Tensor], architecture: str, network: Classifier) -> dict[str, Tensor]:
    return backbone_spec(architecture).weight_names(tensors, network)

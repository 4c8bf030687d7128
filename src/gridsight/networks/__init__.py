"""VGG, DenseNet, ResNet, R-FCN and timm's backbones as plain torch modules: tensors in and out."""

from gridsight.networks.backbone import Backbone, Classifier
from gridsight.networks.catalog import BackboneSpec, Network, backbone_spec, build, build_for
from gridsight.networks.rfcn import RFCN

__all__ = ["RFCN", "Backbone", "BackboneSpec", "Classifier", "Network", "backbone_spec", "build", "build_for"]

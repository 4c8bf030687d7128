"""VGG, DenseNet, ResNet and R-FCN as plain torch modules: tensors in and out, no files."""

from gridsight.networks.backbone import Backbone, Classifier
from gridsight.networks.catalog import Network, build, build_for
from gridsight.networks.rfcn import RFCN

__all__ = ["RFCN", "Backbone", "Classifier", "Network", "build", "build_for"]

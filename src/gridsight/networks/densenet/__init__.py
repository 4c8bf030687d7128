"""DenseNet: Huang, Liu, van der Maaten and Weinberger, "Densely Connected Convolutional Networks"."""

from gridsight.networks.densenet.block import DenseBlock
from gridsight.networks.densenet.design import DenseNet

__all__ = ["DenseBlock", "DenseNet"]

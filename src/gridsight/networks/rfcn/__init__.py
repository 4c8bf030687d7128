"""R-FCN: Dai, Li, He and Sun, "Object Detection via Region-based Fully Convolutional Networks"."""

from gridsight.networks.rfcn.model import RFCN

__all__ = ["RFCN"]

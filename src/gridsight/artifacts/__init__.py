"""Weights on disk and in motion: model files, published weights, exports and the PyTorch engine."""

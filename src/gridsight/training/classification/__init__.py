"""The classification task: random square crops, and cross-entropy."""

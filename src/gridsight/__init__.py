"""Train, evaluate and run image classifiers and the R-FCN detector."""

"""The detection task: what a step sees, and what the two stages of R-FCN are taught."""

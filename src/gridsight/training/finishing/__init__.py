"""What a run leaves beside its model: a report, a warm engine cache and, if asked for, TensorBoard logs."""

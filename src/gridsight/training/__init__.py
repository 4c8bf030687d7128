"""Training. `train.py` sets a run up, `trainer.py` is the loop, and `tasks/` feed it batches and losses."""

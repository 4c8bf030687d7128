"""What a run leaves on disk: its folder, its checkpoint and its best model."""

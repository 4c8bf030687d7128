"""What every other package shares: errors, the model card, images, geometry and results."""

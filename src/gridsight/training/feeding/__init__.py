"""What a step is fed: which images, and how they are cut, mirrored and recoloured."""

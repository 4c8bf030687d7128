"""Making a trained model faster, within a guard on what it may lose."""

"""The one loop: steps, updates, validations, and how far along they are."""

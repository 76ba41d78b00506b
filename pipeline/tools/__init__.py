"""What answers questions about a model: `compare`, `profile` and `report`."""

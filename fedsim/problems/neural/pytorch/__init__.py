"""A user's PyTorch module as a problem."""

"""Linear models on a data set."""

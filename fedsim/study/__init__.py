"""Studies: their files, their grids, and carrying them out."""

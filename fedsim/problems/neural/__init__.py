"""Neural networks trained on rows of data."""

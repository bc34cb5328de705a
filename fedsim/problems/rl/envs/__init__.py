"""The robots' environments."""

"""Test functions, which every worker shares and which need no data."""

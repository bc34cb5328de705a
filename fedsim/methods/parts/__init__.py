"""What methods hold or call, and do not inherit."""

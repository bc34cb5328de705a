"""The two ends of a run's links, and the ledger of what crosses them."""

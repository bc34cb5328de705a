"""Fleets of robots that learn a policy under a cost budget."""

"""What every layer shares: errors, settings, randomness, state and compilation."""

"""Problems whose model is a neural network."""

NAMES: dict[str, str] = {}

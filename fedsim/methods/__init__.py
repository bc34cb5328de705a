"""Optimisation methods. Each is one round, seen from the workers' side and from the server's."""

NAMES = {
    "gd": "fedsim.methods.gd:GD",
    "safe_ef": "fedsim.methods.safe_ef:SafeEF",
    "diana": "fedsim.methods.shifted:DIANA",
    "rand_diana": "fedsim.methods.shifted:RandDIANA",
}

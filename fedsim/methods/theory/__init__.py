"""Each method's rules for its parameters, its theorem's bound and its Lyapunov function."""

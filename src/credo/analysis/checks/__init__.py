"""Whether a model matches its data, and how much its priors matter."""

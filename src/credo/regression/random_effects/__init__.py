"""Random (group) effects: their covariances, the Laplace marginal, and sampling coordinates."""

"""Group effects: their scales, the Laplace marginal likelihood, and their posterior."""

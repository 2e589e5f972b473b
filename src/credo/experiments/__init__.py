"""A/B tests and empirical Bayes shrinkage."""

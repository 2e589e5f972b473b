"""Topics by Latent Dirichlet Allocation: from raw text to a report."""

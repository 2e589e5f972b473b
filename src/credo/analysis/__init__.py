"""What to ask of a fit: effects, comparisons, checks, plots and a report."""

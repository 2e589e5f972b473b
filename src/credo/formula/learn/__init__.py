"""What a design learns from the data: levels, moments and knots."""

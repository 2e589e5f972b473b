"""What smooths and shrunk slopes learn before the fit: their bases and their priors."""

"""Changes of coordinates that bring a posterior nearer to a standard normal."""

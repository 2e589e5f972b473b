"""What every distribution shares."""

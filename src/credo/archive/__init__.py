"""The save format. It takes plain data and arrays, and knows no model."""

"""The engine. It sees a log density, and nothing of the model behind it."""

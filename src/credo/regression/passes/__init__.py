"""The log likelihood and its derivatives, from fused and compiled passes over the rows."""

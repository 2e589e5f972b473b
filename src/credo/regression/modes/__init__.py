"""Where a search starts, the modes that can be foreseen, and whether the chains found them."""

"""Special functions, as formulas that keep their accuracy far into the tails."""

"""Special functions, linear algebra, compiled loops and threads."""

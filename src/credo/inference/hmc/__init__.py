"""Hamiltonian Monte Carlo, with many chains in lock step."""

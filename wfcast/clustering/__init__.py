"""Getis-Ord hotspots: counting fires, weighting neighbours, testing, and following them over time."""

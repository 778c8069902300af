"""Drops in `draw` mode: taking entries, selecting winners and charging them."""

"""Evaluates the rules on recorded or simulated traffic, without database writes."""

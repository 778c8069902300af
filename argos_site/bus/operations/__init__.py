"""Inspecting, monitoring and repairing the bus."""

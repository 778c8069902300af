"""Products, and their import and export."""

"""What Bases and Dataview share: rows, trees, values, limits and results."""

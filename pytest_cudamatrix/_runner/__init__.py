"""The runner: it starts anything in a cell, and returns what was observed."""

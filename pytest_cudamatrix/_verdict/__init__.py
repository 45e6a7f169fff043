"""The judge: from what was observed in a cell to what that proves. It starts no process."""

"""Proving a fix by repeating the failed compile with it."""

"""Printing results, as text or JSON."""

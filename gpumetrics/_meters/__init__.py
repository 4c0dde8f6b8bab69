"""Meters: the one-shot results, from rows that arrive in batches."""

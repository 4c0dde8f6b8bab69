"""Formulas over counts. Nothing here loops over rows or knows a backend."""

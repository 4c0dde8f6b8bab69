"""Everything about some models on one set of rows: `build` finds it, and the others show it."""

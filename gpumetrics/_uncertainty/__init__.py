"""How sure a result is: intervals, comparisons, and what a sweep's winner will really score."""

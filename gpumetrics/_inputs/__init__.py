"""From whatever the caller holds to `Rows`, and from a backend's audit to a clear error."""

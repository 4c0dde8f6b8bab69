"""The only code that loops over rows. `protocol` says what a backend does; `choice` picks one."""

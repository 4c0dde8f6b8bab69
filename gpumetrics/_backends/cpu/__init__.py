"""The NumPy backend: work in cache-sized blocks, keys-only sorts, and threads on large inputs."""

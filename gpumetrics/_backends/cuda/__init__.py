"""The CuPy backend. Only `arrays` and `availability` can be imported without CuPy."""

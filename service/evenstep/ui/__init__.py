"""The page at `/ui`. It is plain ES modules in `static/`, and uses only the public API."""

"""One benchmark a module. Each runs as `python -m loadtest.NAME`."""

"""The parts of an `Index`."""

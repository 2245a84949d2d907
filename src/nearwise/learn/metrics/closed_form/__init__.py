"""Methods with a formula for their answer."""

"""A local page and a JSON API, on which to look at a distance and to teach it."""

"""Functions of the map L: a loss, its edges, and when to search for new ones."""

"""Which records are the same thing: candidates, a learned distance, and entities."""

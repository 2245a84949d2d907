"""Methods that learn from one judgement at a time."""

"""Tables, texts and images as vectors."""

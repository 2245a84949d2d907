"""What the encoders of texts and of images share: pinned models, and a cache of vectors."""

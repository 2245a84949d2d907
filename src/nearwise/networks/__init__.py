"""Training a Siamese network. Only `batches` may be imported without PyTorch."""

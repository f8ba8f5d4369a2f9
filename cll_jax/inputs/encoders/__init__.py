"""Pictures and texts as vectors. PyTorch and transformers load only when a model must run."""

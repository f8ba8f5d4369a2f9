"""The speed of this library beside a tuned PyTorch version of Algorithm 1."""

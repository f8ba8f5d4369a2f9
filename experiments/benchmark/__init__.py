"""The speed of this library beside Algorithm 1 in PyTorch."""

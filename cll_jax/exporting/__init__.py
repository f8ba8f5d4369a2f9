"""Writing a fitted model as a folder that predicts with neither JAX nor PyTorch."""

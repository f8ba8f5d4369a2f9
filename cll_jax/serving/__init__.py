"""What predicting needs beside a network. An exported folder holds a copy, so it imports no JAX."""

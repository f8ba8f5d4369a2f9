"""The one training loop, the devices that it runs on, and cross-fitting."""

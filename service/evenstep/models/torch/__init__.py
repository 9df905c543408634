"""A user's `torch.export` archive, and what every PyTorch model needs to run beside our kernels."""

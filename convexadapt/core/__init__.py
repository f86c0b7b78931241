"""What every method shares: programs, certificates, kernels and errors. It runs no solver."""

"""What the discrepancy programs share: the objective, its bound, and an interior-point method."""

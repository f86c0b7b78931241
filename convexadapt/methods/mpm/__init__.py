"""The minimax probability machine."""

"""What the Stackelberg and Nash games of classification share."""

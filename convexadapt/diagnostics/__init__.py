"""Evidence on whether to trust a set of weights, whoever computed them."""

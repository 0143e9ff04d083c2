"""Experience for any method of training, in torch tensors."""

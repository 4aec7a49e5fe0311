"""Source estimation on MNE objects: the layer between them and the array algorithms."""

"""What `warptune.torch` and the operations need of PyTorch. Only `backend` loads its compiler."""

"""`warptune.autotune`, which tunes Triton kernels. Only `ir` can be imported without PyTorch and Triton."""

"""Derives and runs the backward pass of any operation. Both the custom ops and `capture` use it."""

"""Capture: a message into the vault, without a model, from any platform.

It stands above the gateway, which calls it through `gateway/kinds.py` with a `Capture` request.
"""

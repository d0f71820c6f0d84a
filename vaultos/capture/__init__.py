"""Capture: saving a message from any platform into the vault, without a model.

This package imports the gateway, so the gateway loads it by name, through `gateway/kinds.py`.
"""

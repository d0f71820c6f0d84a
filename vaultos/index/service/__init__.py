"""One background process for each vault, which owns its index.

See docs/internals/index-service.md.
"""

"""The toolsets that read, query and change notes."""

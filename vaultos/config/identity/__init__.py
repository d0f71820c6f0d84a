"""Which vault a folder is, and which device this is, whatever they are called today."""

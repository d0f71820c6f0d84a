"""Every door other than the terminal, and the `serve` process that runs most of them."""

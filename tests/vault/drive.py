from contextlib import contextmanager


class Drive:
    """Leaves an empty folder in the vault's place, as an unmounted drive does."""

    def __init__(self, root):
        self.root, self.away = root, root.with_name("away")

    def unmount(self):
        self.root.rename(self.away)
        self.root.mkdir()

    def mount(self):
        self.root.rmdir()  # fails if anything was written there
        self.away.rename(self.root)

    @contextmanager
    def unmounted(self):
        self.unmount()
        yield
        self.mount()

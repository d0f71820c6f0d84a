from tests.cli.in_process import command  # noqa: F401
from tests.jobs.conftest import device  # noqa: F401
from tests.vault.conftest import make_desk  # noqa: F401

"""Send mixed messages to the real `vaultos serve` through a stand-in for Telegram, and kill it.

    python -m benchmarks.telegram_soak [--messages 1000] [--kills 20] [--seed 1]

It exits with 1 unless each message is in the vault exactly once, and in order.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from tests.gateway.platforms.telegram.soak import soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the vault")
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        result = soak(folder, options.messages, options.kills, options.seed)
    print(json.dumps({**result, "seconds": round(time.monotonic() - started)}, indent=2))
    sys.exit(bool(result["faults"]))


if __name__ == "__main__":
    main()

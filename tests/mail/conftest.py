from tests.mail.smtp import post
from tests.tools.outward import talk

__all__ = ["post", "talk"]

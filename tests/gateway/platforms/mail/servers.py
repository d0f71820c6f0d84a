"""Dovecot holds the agent's mailbox. aiosmtpd takes mail in for it, and takes its replies."""

import grp
import imaplib
import os
import pwd
import secrets
import shutil
import smtplib
import ssl
import tempfile
import time
from contextlib import ExitStack, contextmanager
from email import message_from_bytes, policy
from pathlib import Path

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.gateway.daemons import daemon, free_port
from tests.gateway.platforms.mail.letters import AGENT, AUTHSERV

PASSWORD = "correct-horse-battery"

_CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
hostname = localhost
ssl = required
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
auth_failure_delay = 0
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
mail_max_userip_connections = 100
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


class Dovecot:
    """Any user name has a mailbox."""

    def __init__(self, root):
        self.root, self.port, self.plain_port = root, free_port(), free_port()
        self.ca_file, authority = root / "ca.pem", trustme.CA()
        self.certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.ca_file)
        self.certificate.private_key_and_cert_chain_pem.write_to_path(root / "server.pem")
        self.trust = ssl.create_default_context(cafile=self.ca_file)


@contextmanager
def dovecot():
    program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install dovecot-imapd."
    # It will not hold mail as root, and pytest's folders are closed to others.
    account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory(prefix="dovecot-") as folder:
        server = Dovecot(root := Path(folder))
        root.chmod(0o755)
        (root / "mail").mkdir()
        os.chown(root / "mail", account.pw_uid, account.pw_gid)
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name}
        (root / "conf").write_text(_CONFIG.format(**vars(server), **names, password=PASSWORD))
        with daemon([program, "-F", "-c", root / "conf"], server.port, root / "log"):
            yield server


class Provider:
    """One mailbox with its SMTP servers.

    No DNS is asked: the incoming server vouches for the domain of the envelope's sender, in the
    header that one which checks DKIM and DMARC would write.
    """

    def __init__(self, imap):
        self.imap, self.user = imap, secrets.token_hex(6)
        self.sent = []  # by the agent: (recipients, mail)
        self.refusals = []  # the next answers to its DATA
        self.mx_port, self.tls_port, self.starttls_port = free_port(), free_port(), free_port()
        self._running = ExitStack()

    def __enter__(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.imap.certificate.configure_cert(tls)
        login = {"authenticator": self._log_in}
        for port, handle, options in (
            (self.mx_port, self._take_in, {}),
            (self.tls_port, self._send, {"ssl_context": tls, "auth_require_tls": False, **login}),
            (self.starttls_port, self._send, {"tls_context": tls, **login}),
        ):
            handler = type("Handler", (), {"handle_DATA": staticmethod(handle)})
            server = Controller(
                handler, "127.0.0.1", port, ready_timeout=60, server_hostname=AUTHSERV, **options
            )
            server.start()
            self._running.callback(server.stop)
        return self

    def __exit__(self, *error):
        self._running.close()

    def post(self, mail, really_from=None):
        with smtplib.SMTP("127.0.0.1", self.mx_port, "localhost") as smtp:
            smtp.sendmail(really_from or mail["From"].addresses[0].addr_spec, AGENT, bytes(mail))

    def file(self, mail, sender, arrived=None):
        domain, claimed = sender.partition("@")[2], mail["From"].addresses[0].domain
        results = (
            f"Authentication-Results: {AUTHSERV};\r\n\tdkim=pass header.d={domain};\r\n"
            f"\tdmarc={'pass' if domain == claimed else 'fail'} header.from={claimed}\r\n"
        )
        with self.session() as imap:
            data = results.encode() + mail.as_bytes(policy=mail.policy.clone(refold_source="none"))
            assert imap.append("INBOX", None, arrived or time.time(), data)[0] == "OK"

    def renumber(self):
        """As after a restore from a backup: Dovecot gives the folder a new UIDVALIDITY."""
        before = self._validity()
        for file in (self.imap.root / "mail" / self.user / "Maildir").glob("dovecot*"):
            if "uidvalidity" not in file.name:
                file.unlink()
        assert self._validity() != before

    def flags(self):
        with self.session() as imap:
            imap.select(readonly=True)
            return [
                set(imaplib.ParseFlags(row)) - {b"\\Recent"}
                for row in imap.fetch("1:*", "FLAGS")[1]
            ]

    def to(self, person):
        return [mail for recipients, mail in self.sent if recipients == [person]]

    @contextmanager
    def session(self):
        with imaplib.IMAP4_SSL("127.0.0.1", self.imap.port, ssl_context=self.imap.trust) as imap:
            imap.login(self.user, PASSWORD)
            yield imap

    def _validity(self):
        with self.session() as imap:
            imap.select(readonly=True)
            return imap.response("UIDVALIDITY")[1]

    def _log_in(self, server, session, envelope, mechanism, given):
        is_right = (given.login, given.password) == (self.user.encode(), PASSWORD.encode())
        return AuthResult(success=is_right, handled=False)

    async def _take_in(self, server, session, envelope):
        self.file(message_from_bytes(envelope.content, policy=policy.SMTP), envelope.mail_from)
        return "250 OK"

    async def _send(self, server, session, envelope):
        if not session.authenticated:
            return "530 Log in first"
        if self.refusals:
            return self.refusals.pop(0)
        mail = message_from_bytes(envelope.content, policy=policy.SMTP)
        self.sent.append((envelope.rcpt_tos, mail))
        return "250 OK"

"""Shows a desktop notification. Its text is always passed as data, never as part of a script."""

import html
import logging
import os
import subprocess
import sys

from vaultos.child import NO_WINDOW

log = logging.getLogger(__name__)

_SECONDS = 15
_APPLESCRIPT = """on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""
# Windows shows a toast only for an installed program, so it goes under PowerShell's name.
_POWERSHELL = r"""
$ErrorActionPreference = 'Stop'
$manager = [Windows.UI.Notifications.ToastNotificationManager,Windows.UI.Notifications,ContentType=WindowsRuntime]
$toast = $manager::GetTemplateContent('ToastText02')
$lines = $toast.GetElementsByTagName('text')
$lines.Item(0).InnerText = $env:TOAST_TITLE
$lines.Item(1).InnerText = $env:TOAST_TEXT
$program = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
$manager::CreateToastNotifier($program).Show([Windows.UI.Notifications.ToastNotification]::new($toast))
"""  # noqa: E501


def notify(title: str, text: str, platform: str = sys.platform) -> bool:
    """Show a notification, and return whether the desktop took it. `title` must be our own."""
    text = "".join(c if c >= " " or c == "\n" else " " for c in text)
    try:
        if platform == "darwin":
            _run(["osascript", "-e", _APPLESCRIPT, title, text])
        elif platform == "win32":
            command = ["powershell", "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL]
            _run(command, TOAST_TITLE=title, TOAST_TEXT=text)
        else:
            _over_dbus(title, text)
    except Exception as error:  # a server has no desktop, and each system says so differently
        log.warning("No desktop notification could be shown: %s", _cause(error))
        return False
    return True


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return "there is no session bus."
    if isinstance(error, subprocess.SubprocessError):  # its message would quote the text
        return f"the system's command failed ({type(error).__name__})."
    return str(error)


def _run(command: list[str], **variables: str) -> None:
    environment = os.environ | variables
    subprocess.run(
        command,
        env=environment,
        capture_output=True,
        check=True,
        timeout=_SECONDS,
        creationflags=NO_WINDOW,
    )


def _over_dbus(title: str, text: str) -> None:
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", name, name)
    with open_dbus_connection() as bus:
        call = new_method_call(service, "GetCapabilities")
        if "body-markup" in unwrap_msg(bus.send_and_get_reply(call, timeout=_SECONDS))[0]:
            text = html.escape(text, quote=False)
        # No id, icon, actions or hints. The last 0 asks that it stay until it is dismissed.
        values: tuple[object, ...] = ("vaultos", 0, "", title, text, [], {}, 0)
        call = new_method_call(service, "Notify", "susssasa{sv}i", values)
        unwrap_msg(bus.send_and_get_reply(call, timeout=_SECONDS))

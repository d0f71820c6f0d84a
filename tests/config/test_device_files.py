"""config.toml and .env as people, their editors and their shells write them."""

import stat
import sys

import pytest

from vaultos.config import Config
from vaultos.config.edit import add_secret, set_setting
from vaultos.errors import ConfigError

KEY = "sk-abcdef123456"


@pytest.mark.parametrize(
    "line",
    [
        *(f"export LAB_KEY={KEY}", f'$env:LAB_KEY = "{KEY}"', f"set LAB_KEY={KEY} "),
        *(f"LAB_KEY=“{KEY}”", f"LAB_KEY = ‘{KEY}’", f"LAB_KEY=\u200b{KEY}\xa0"),
        *(f"lab_key={KEY}", f"\ufeffLAB_KEY={KEY}  # mine", f"LAB_KEY=old\rLAB_KEY={KEY}"),
    ],
)
def test_a_key_is_read_and_redacted_however_it_was_written(config, caplog, line):
    config.env_path.write_bytes(f"# Keys\n{line}\n".encode())
    assert config.secret("LAB_KEY") == KEY
    assert KEY not in config.redact(f"It is {KEY}.")
    assert not caplog.text


@pytest.mark.parametrize("line", [KEY, f"LAB_KEY: {KEY}", f'LAB_KEY="{KEY}', f'"LAB_KEY={KEY}"'])
def test_a_line_that_sets_nothing_is_named_and_not_repeated(config, caplog, line):
    config.env_path.write_text(f"A=1\n\n{line}\nB=2\n")
    assert (config.secret("A"), config.secret("B")) == ("1", "2")
    assert f"{config.env_path}, line 3" in caplog.text and KEY not in caplog.text


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_windows_path_in_the_env_file_keeps_its_backslashes(config, quote):
    config.env_path.write_text(rf"PEM={quote}C:\new\tools\a.pem{quote}")
    assert config.secret("PEM") == r"C:\new\tools\a.pem"


def test_a_line_that_powershell_appended_is_named(config):
    config.env_path.write_bytes(b"A=1\r\n" + f"LAB_KEY={KEY}\r\n".encode("utf-16-le"))
    with pytest.raises(ConfigError, match="UTF-16 from line 2"):
        config.secret("LAB_KEY")


def test_the_ending_that_notepad_adds_is_named(config, caplog):
    (config.folder / ".env.txt").write_text(f"LAB_KEY={KEY}")
    assert config.secret("LAB_KEY") == ""
    assert ".env.txt is not read" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_secret_is_added_to_the_file_as_it_was_saved(config, encoding):
    config.env_path.write_bytes("# Café\r\nLAB_KEY=\r\nA=1".encode(encoding))
    add_secret(config, "LAB_KEY", "it's #1\\")
    assert (Config().secret("LAB_KEY"), Config().secret("A")) == ("it's #1\\", "1")
    assert config.env_path.read_bytes().startswith("# Café\r\nLAB_KEY='".encode(encoding))
    assert sys.platform == "win32" or stat.S_IMODE(config.env_path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (r'vault = "D:\notes\bike"', "single quotes"),
        (r'a = {args = ["C:\tools"]}', "single quotes"),
        ('model =\xa0"lab/m"', "no-break"),
        ("tools = [“notes”]", "straight quotes"),
        ('```toml\nmodel = "lab/m"\n```', "Remove the ```"),
        ("review = False", "lower case"),
        ("model = lab/m", "in quotes"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("a = " + "1" * 5000, "not valid TOML", id="long"),
    ],
)
def test_a_fault_in_the_config_is_named(config, text, cause):
    config.path.write_bytes(text.encode())
    with pytest.raises(ConfigError, match=cause):
        config.settings.text("model")


def test_a_config_with_bare_carriage_returns_is_read_and_changed(config):
    config.path.write_bytes(b'# Mine\rmodel = "lab/m"\r')
    set_setting(config, ["device"], "desk")
    assert (Config().settings.text("model"), Config().device) == ("lab/m", "desk")

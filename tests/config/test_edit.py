import os

import pytest

from vaultos.config import Config
from vaultos.config.edit import add_secret, set_setting
from vaultos.errors import ConfigError

BEFORE = """\
# My settings
device   = 'desk'  # aligned

[Plugins]
enabled = [
    "one",  # the first
    "two",
]

[providers.lab]  # at work
api = "chat"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_value_changes(config, encoding, newline):
    config.path.write_text(BEFORE, encoding, newline=newline)
    set_setting(config, ["plugins", "enabled"], ["one", "three"])
    after = BEFORE.replace('"two"', '"three"').replace("\n", newline)
    assert config.path.read_bytes() == after.encode(encoding)


@pytest.mark.parametrize(
    "text",
    ["", "a = 1", "plugins = { x = 1 }\n", "plugins.enabled = 'b'\n", "[plugins.a]\nx = 1\n[z]\n"],
)
def test_any_layout_takes_the_value(config, text):
    config.path.write_text(text)
    set_setting(config, ["plugins", "enabled"], ["a"])
    assert Config().settings.table("plugins").texts("enabled") == ["a"]


@pytest.mark.parametrize("text", ["[plugins", "plugins = 3"])
def test_a_broken_file_is_left_alone(config, text):
    config.path.write_text(text)
    with pytest.raises(ConfigError, match=r"config\.toml"):
        set_setting(config, ["plugins", "enabled"], ["a"])
    assert config.path.read_text() == text


@pytest.mark.skipif(os.name == "nt", reason="symlinks and modes")
def test_a_link_stays_a_link_and_the_file_private(config, tmp_path):
    config.path.symlink_to(tmp_path / "dotfile.toml")
    set_setting(config, ["model"], "lab/m")
    assert config.path.is_symlink() and config.path.stat().st_mode & 0o777 == 0o600


def test_a_secret_takes_the_place_of_its_earlier_line(config):
    config.env_path.write_text("# Keys\n\nexport LAB_KEY=old  # work\nOTHER=1\n")
    add_secret(config, "LAB_KEY", "new")
    assert config.env_path.read_text() == "# Keys\n\nexport LAB_KEY='new'  # work\nOTHER=1\n"


@pytest.mark.parametrize("old", ["old", "'old #1'", '"it\'s \\" #1"', ""])
def test_a_secrets_comment_stays_whatever_it_holds(config, old):
    config.env_path.write_text(f'LAB_KEY={old} # Ann\'s "work" key\n')
    add_secret(config, "LAB_KEY", "new")
    assert config.env_path.read_text() == "LAB_KEY='new' # Ann's \"work\" key\n"

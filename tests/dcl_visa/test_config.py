import sys

import pytest

import dcl_visa.configs
from dcl_visa.config import load_config
from dcl_visa.errors import InputError

SOURCE = """
from ml_collections import ConfigDict, config_dict

def get_config(variant=""):
    if variant == "broken":
        raise ValueError("no such variant")
    config = ConfigDict({"flag": True, "off": False, "name": "a", "anything": None})
    config.limit = config_dict.placeholder(int)
    config.stage = {"steps": 5 if variant == "smoke" else 100, "rate": 0.1, "widths": (8, 16)}
    config.twice = config.stage.get_ref("steps") * 2
    return config
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "toy_config.py").write_text(SOURCE)
    return str(tmp_path / "toy_config.py")


def test_a_config_loads_by_file_or_name_and_is_locked(path, tmp_path, monkeypatch):
    monkeypatch.setattr(dcl_visa.configs, "__path__", [str(tmp_path)])
    for name in (path, "toy_config"):
        assert load_config(name).stage.steps == 100
        assert load_config(f"{name}:smoke").stage.steps == 5
        with pytest.raises(AttributeError):
            load_config(name).stage.new = 1
    with pytest.raises(InputError, match=r'no config "toy".* one of: toy_config'):
        load_config("toy")
    del sys.modules["dcl_visa.configs.toy_config"]


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        (["--config.stage.steps=7"], "stage.steps", 7),
        (["--config.stage.steps", "-7"], "twice", -14),
        (["--config.stage.rate=1"], "stage.rate", 1.0),
        (["--config.stage.rate=3e-4"], "stage.rate", 3e-4),
        (["--config.stage.widths=(1,2,3)"], "stage.widths", (1, 2, 3)),
        (["--config.stage.widths=4"], "stage.widths", (4,)),
        (["--config.flag=false"], "flag", False),
        (["--config.flag", "False"], "flag", False),
        (["--config.off", "--config.name=b"], "off", True),
        (["--config.name=1=2"], "name", "1=2"),
        (["--config.name="], "name", ""),
        (["--config.limit=3"], "limit", 3),
        (["--config.anything=[1, 'a']"], "anything", [1, "a"]),
        (["--config.anything=/a/path"], "anything", "/a/path"),
    ],
)
def test_an_override_takes_its_setting_s_type(path, arguments, name, value):
    found = load_config(path, arguments)[name]
    assert found == value and type(found) is type(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["config.stage.steps=5"], "with dashes"),
        (["--config.off", "config.stage.steps=5"], "with dashes"),
        (["--steps=5"], '"--steps=5" is not an option'),
        (["--config.stage.stpes=5"], r"Did you mean --config.stage.steps\?"),
        (["--config.steps=5"], r"Did you mean --config.stage.steps\?"),
        (["--config.stage=5"], "not one of this config's settings"),
        (["--config.zzz.qqq=5"], "They start with: anything, flag"),
        (["--config.stage.steps"], "has no value"),
        (["--config.stage.steps=1.5"], "Give a whole number"),
        (["--config.stage.rate=nan"], "Give a number"),
        (["--config.flag", "maybe"], "Give True or False"),
        (["--config.stage.widths=(1,"], r'like "\(8, 16\)"'),
        (["--config.stage.widths=(1,'a')"], r'like "\(8, 16\)"'),
    ],
)
def test_a_bad_override_is_refused(path, arguments, message):
    with pytest.raises(InputError, match=message):
        load_config(path, arguments)


@pytest.mark.parametrize("variant", ["smoek", "broken"])
def test_an_unknown_variant_is_refused(path, variant):
    with pytest.raises(InputError, match=f'variant "{variant}"'):
        load_config(f"{path}:{variant}")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no such config file"),
        ("def (", "SyntaxError"),
        ("", "Define get_config"),
        ("get_config = dict", "Return an ml_collections.ConfigDict"),
    ],
)
def test_a_bad_config_file_is_refused(tmp_path, source, message):
    if source is not None:
        (tmp_path / "bad.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_config(str(tmp_path / "bad.py"))

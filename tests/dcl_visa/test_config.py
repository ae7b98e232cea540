"""Loading a config, and overriding its settings."""

import json
import re
import sys
import tarfile

import public_surface
import pytest
from absl import flags

import dcl_visa.configs
from dcl_visa.config import load_config, packaged_configs
from dcl_visa.errors import InputError

SOURCE = """
from ml_collections import ConfigDict, config_dict

def get_config(variant=""):
    if variant == "broken":
        raise ValueError("no such variant")
    config = ConfigDict({"flag": True, "off": False, "name": "a", "anything": None, "rates": [0.5]})
    config.label = config_dict.placeholder(str)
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
        (["--config.stage.widths=4", "--config.stage.widths=5"], "stage.widths", (5,)),
        (["--config.stage.widths=()"], "stage.widths", ()),
        (["--config.rates=[1, 0.1]"], "rates", [1, 0.1]),
        (["--config.label=12"], "label", "12"),
        (["--config.name", "a b"], "name", "a b"),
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
        (["--config.flag", "False", "True"], '"True" is not an option'),
        (["--config.name=b", "c"], '"c" is not an option'),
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


def test_overrides_leave_no_trace_in_global_flags_or_the_next_config(path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["kernel", "-f", "kernel.json", "--config.stage.steps=1"])
    before = set(flags.FLAGS)
    assert [load_config(path, [f"--config.twice={count}"]).twice for count in (3, 4)] == [3, 4]
    assert load_config(path).twice == 200 and set(flags.FLAGS) == before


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


RELEASED_DCL_SMALL = """\
""\"DCL on the generated world, sized for two CPU cores.""\"

from ml_collections import ConfigDict

from .dcl_base import base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    return with_variants(base_config(), variant)
"""


def test_a_user_s_copy_of_the_first_release_s_dcl_small_loads(tmp_path):
    (copy := tmp_path / "dcl_small.py").write_text(RELEASED_DCL_SMALL)
    assert load_config(copy) == load_config("dcl_small", ["--config.supervision.timing=0"])
    assert load_config(f"{copy}:paper,smoke") == load_config("dcl_small:paper,smoke")


def test_the_paper_s_form_is_its_four_groups_and_its_smoke_is_short_and_downloads_nothing():
    groups = "paper_dynamics,paper_language,paper_motion,paper_pixels"
    assert load_config(f"dcl_small:{groups}") == load_config("dcl_small:paper")
    for config in map(load_config, ("dcl_small:paper,smoke", "dcl_small:smoke,paper", "dcl_clevrer:smoke")):
        assert not config.start.backbone and max(stage.steps for stage in config.stages.values()) <= 200


@pytest.mark.parametrize("name", packaged_configs())
def test_a_stored_config_loads_as_it_was(tmp_path, name):
    config = load_config(name)
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    assert repr(load_config(tmp_path / "config.json").to_dict()) == repr(config.to_dict())  # With the same types.


def test_a_config_that_the_first_release_stored_is_migrated_and_takes_overrides(tmp_path):
    with tarfile.open(public_surface.PROMISED.with_name("0.1.tar.xz")) as archive:
        archive.extract("./dcl_run/config.json", tmp_path, filter="data")
    overrides = ["--config.model.perception.concepts.hidden=(3, 4)", "--config.stages.parser.learning_rate", "1"]
    config = load_config(tmp_path / "dcl_run" / "config.json", overrides)
    assert config.data.builder == load_config("dcl_small").data.builder and config.is_locked
    assert (config.model.perception.concepts.hidden, config.stages.parser.learning_rate) == ((3, 4), 1.0)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [("[]", "", "not a stored config"), ("{}", "", "not a stored config"), ("{", "", "JSON"), ("{}", ":a", "variants")],
)
def test_a_bad_stored_config_is_refused(tmp_path, text, suffix, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(f"{tmp_path}/config.json{suffix}")


def test_every_setting_that_the_docs_spell_out_exists():
    """In capitals, a part stands for any name. A path may end at a section, or in a method of ConfigDict."""
    paths = {path for _, path in public_surface.settings()}
    sections = "|".join({".".join(path.split(".")[: 1 + path.startswith("model.")]) for path in paths if "." in path})
    code = "\n".join(public_surface.docs_code())
    spelled = re.findall(rf"(?:--config\.|(?:`|\bconfig\.)(?=(?:{sections})\.))(\w+(?:\.\w+)*)", code)
    examples = {"a.b", "flag", "widths", "NAME"}
    named = {re.sub(r"\.(update|to_dict)$", "", path) for path in spelled if not path.endswith((".json", ".py"))}
    patterns = {path: re.compile(re.sub(r"[A-Z]+", r"\\w+", re.escape(path)) + r"(\.|$)") for path in named - examples}
    assert len(patterns) > 10
    assert not [path for path, pattern in patterns.items() if not any(map(pattern.match, paths))]

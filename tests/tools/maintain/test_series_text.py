from copy import deepcopy

import pytest
import tomlkit

from backpatch.maintain.series_text import SeriesText

TEXT = '''\
# Ours.
revision = 1  # goes up

# --- Crashes ---

# About a.
[[fix]]
id = 'a'
symptom = """
[[fix]]
# not a comment
"""
links = [
    "one",  # the report
]
# Why it needs nothing.
needs = []

  [[ fix . patch ]]  # indented
  releases = "==1"  # checked

# About b.
[[fix]]
id = "b"

# The end.
'''


def load(text=TEXT):
    return SeriesText(text, "series.toml")


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n"), TEXT.rstrip(), "a = 1", ""])
def test_text_that_is_not_edited_stays_as_it_is(text):
    assert str(load(text)) == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_changes_only_its_own_value(newline):
    text = load(TEXT.replace("\n", newline))
    text.set(text.top, "revision", 2)
    text.set(text.tables("a", "patch")[0], "releases", ["==1", "==3"])
    text.set(text.fix("a"), "links", ["one", "two"])
    text.set(text.fix("a"), "upstream", "==4")
    expected = (
        TEXT.replace("= 1  #", "= 2  #")
        .replace('"==1"', '["==1", "==3"]')
        .replace("report\n", 'report\n    "two",\n')
        .replace("# Why it", 'upstream = "==4"\n# Why it')
    )
    assert str(text) == expected.replace("\n", newline)


def test_a_fix_goes_with_its_own_comments_and_no_other():
    text = load()
    text.remove(text.fix("a"))
    assert str(text) == TEXT[: TEXT.index("# About a.")] + TEXT[TEXT.index("# About b.") :]


def test_new_tables_go_above_the_next_table_s_comment():
    text = load()
    text.add_patch("a", {"file": "x"}, 1)
    text.add_fix({"id": "c"}, before="b")
    added = '[[fix.patch]]\nfile = "x"\n\n[[fix]]\nid = "c"\n\n# About b.'
    assert str(text) == TEXT.replace("# About b.", added)


def test_a_file_with_no_last_newline_takes_a_table():
    text = load("revision = 1")
    text.add_fix({"id": "a"})
    assert str(text) == 'revision = 1\n\n[[fix]]\nid = "a"\n'


@pytest.mark.parametrize(
    "source",
    [
        '[[fix]]\nid = "a"\npatch = [{file = "x"}]\n',
        'fix = [{id = "a", patch = [{file = "x"}]}]\nlayout = {"lib/" = ""}\n',
        '[[fix]]\nid = "a"\n[[fix.patch]]\nfile = "x"\n[bundle.b]\n[[fix]]\nid = "z"\n',
    ],
)
def test_inline_and_scattered_tables_are_edited_too(source):
    text = load(source)
    text.add_patch("a", {"file": "y", "releases": ["==1", "==3"]}, 1)
    text.add_probe("a", {"file": "p"})
    text.remove(text.tables("a", "patch")[0])
    text.add_origin("a", {"commit": "c"})
    text.set(text.fix("a"), "title", "T")
    text.add_fix({"id": "b"}, before="a")
    text.map_folder("src/", "")
    result = tomlkit.parse(str(deepcopy(text))).unwrap()
    assert result["layout"]["src/"] == ""
    assert result["fix"][:2] == [
        {"id": "b"},
        {
            "id": "a",
            "title": "T",
            "patch": [{"file": "y", "releases": ["==1", "==3"]}],
            "probe": {"file": "p"},
            "origin": [{"commit": "c"}],
        },
    ]


def test_new_keys_take_their_usual_places():
    text = load('[[fix]]\nid = "a"\n\n# Why.\nneeds = []  # none\nbundles = []\n[fix.probe]\n')
    for key in ("upstream", "title", "affects"):
        text.set(text.fix("a"), key, "x")
        str(text)
    assert str(text) == (
        '[[fix]]\nid = "a"\ntitle = "x"\naffects = "x"\nupstream = "x"\n'
        "\n# Why.\nneeds = []  # none\nbundles = []\n[fix.probe]\n"
    )

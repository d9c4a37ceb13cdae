import pytest

from leadline.config.userfiles import escape, expand, read_yaml
from leadline.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_yaml(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["name: é😀\r\nn: [1]\r\n", '{\n\t"name": "é\\ud83d\\ude00",\n\t"n": [1]\n}'])
def test_yaml_and_json_read_alike(read, text, encoding):
    assert read(text.encode(encoding)) == {"name": "é😀", "n": [1]}


def test_scalars_are_those_of_yaml_1_2(read):
    assert read("[1e-3, .5, -2, 32_768, 010, 12:30, 2026-01-02, 32K, no, false, null]") == [
        *(0.001, 0.5, -2, 32768, 10, "12:30", "2026-01-02", "32K", "no", False, None)
    ]


def test_a_merged_key_may_be_overridden(read):
    assert read("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}")["b"] == {"x": 2, "y": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' is given twice"),
        ('{\n\t"a": 1,\n\t"a": 2}', "line 3: the key 'a' is given twice"),
        ("a:\n\tb: 1", "line 2: YAML does not allow a tab"),
        ("a: {key: ${KEY}}", "line 1: .*put quotes"),
        ("a:\xa01\nb: 2", "line 2: .*no-break space"),
        ("```yaml\na: 1\n```", "line 1: .*code fence"),
        ("key: *hunter2", r"line 1: put quotes around a value that starts with \* or !$"),
        ("a: !!python/object:os.getcwd []", "line 1"),
        (b"a: 1\nb: caf\xe9", "line 2: this is not UTF-8"),
        ("a: \x01", "line 1: there is a control character"),
        ("&a [*a]", "refers to itself"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_fault_names_its_line(read, content, message):
    with pytest.raises(InputError, match=rf"job\.yaml: .*{message}"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_yaml(tmp_path / "none.yaml")


def test_variables_are_filled_in_once(monkeypatch):
    monkeypatch.setenv("ONE", "${TWO}\n")
    data = {"a": ["x ${ONE}", "${NOT_SET:-y}", "$${ONE}", "$.answer", 3]}
    assert expand(data) == {"a": ["x ${TWO}", "y", "${ONE}", "$.answer", 3]}


def test_every_unset_or_empty_variable_is_named(monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(InputError, match=r"(?s)NOT_SET.*EMPTY"):
        expand(["${NOT_SET}", "${EMPTY}"])


def test_escaped_text_is_never_taken_for_a_variable():
    data = {"body": ["${HOME}", "$${HOME} and ${UNSET:-x}", "$5", 5]}
    assert expand(escape(data)) == data

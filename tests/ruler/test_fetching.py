"""The hub's data sets are stood in for by small Parquet files of the same layout, served on loopback."""

import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow
import pytest
from pyarrow import parquet

import ruler
from ruler.errors import RulerError
from ruler.fetching import PINS, fetch
from ruler.sources import v2

QUESTION = {"question": "Two\n and  two?", "subject": "sums", "choices": ["3", "4", "5", "6"], "answer": 1}
CONTEXT = {"context": {"title": ["Oslo", "Bergen"], "sentences": [["Cold.", " Far."], ["Wet."]]}}


@pytest.fixture
def originals(tmp_path, wheel, monkeypatch):
    folder = tmp_path / "originals"
    for name, row in (
        ("mmlu test", QUESTION),
        ("mmlu train", QUESTION),
        ("hotpotqa 1", CONTEXT),
        ("hotpotqa 2", CONTEXT),
    ):
        path = folder / PINS[name].path
        path.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pyarrow.Table.from_pylist([row] * 3), path)
        pin = PINS[name]
        monkeypatch.setitem(PINS, name, replace(pin, sha256=pin.sha256 and v2.checksum(path), rows=pin.rows and 3))
    (folder / wheel.name).symlink_to(wheel)
    return folder


class HubHandler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", "unchanged")
        super().end_headers()


@pytest.fixture
def hub(originals, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(HubHandler, directory=originals))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr("huggingface_hub.file_download.hf_hub_url", lambda dataset, path, **_: f"{address}/{path}")
    yield originals
    server.shutdown()
    server.server_close()


@pytest.fixture
def begun(tmp_path, v2_data):
    """A folder that has the wording already, which spares asking pip again."""
    (tmp_path / "data").mkdir()
    for name in (v2.WORDING, v2.MANIFEST):
        shutil.copy(v2_data / name, tmp_path / "data")
    return tmp_path / "data"


def test_the_makers_files_are_read_from_a_folder(originals, tmp_path):
    manifest = fetch(tmp_path / "data", source=originals)
    assert not any(entry.substitute for entry in manifest.values())
    assert v2.rows(tmp_path / "data", v2.MMLU_DISTRACTORS)[2] == ["Two and two? A. 3 B. 4 C. 5 D. 6", "B"]
    documents = v2.rows(tmp_path / "data", v2.HOTPOTQA_DISTRACTORS)
    assert [documents[n] for n in range(len(documents))] == ["Oslo\nCold. Far.", "Bergen\nWet."]
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == sorted([*manifest, v2.MANIFEST])


def test_downloads_report_progress_and_are_not_repeated(hub, begun):
    steps = []
    first = fetch(begun, report=steps.append)
    assert sum(step.startswith("Downloading") for step in steps) == 4
    shutil.rmtree(hub)
    assert fetch(begun) == first


@pytest.mark.parametrize(
    ("pin", "content", "message"),
    [
        ("hotpotqa 2", b"other", "does not have its pinned checksum"),
        ("hotpotqa 2", None, "could not be downloaded.*--from FOLDER"),
        ("mmlu train", b"PAR1 cut short", "not a whole Parquet file"),
    ],
)
def test_a_bad_download_is_refused_and_earlier_parts_are_kept(pin, content, message, hub, begun):
    path = hub / PINS[pin].path
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(RulerError, match=message):
        fetch(begun)
    assert len(v2.rows(begun, v2.MMLU_TARGETS)) == 3
    with pytest.raises(RulerError, match="leadline ruler fetch --to"):
        ruler.check_data([ruler.TASKS["qa_hard"]], ruler.Options(data_dir=begun))


def test_a_missing_original_says_how_to_get_it(tmp_path):
    with pytest.raises(RulerError, match=r"holds no nemo_gym.*pip download"):
        fetch(tmp_path / "data", source=tmp_path)


def test_an_earlier_fetch_is_copied_with_its_labels_and_damage_is_noticed(v2_data, tmp_path):
    assert fetch(tmp_path, source=v2_data) == v2.read_manifest(v2_data)
    (tmp_path / v2.MMLU_TARGETS).write_text("")
    with pytest.raises(RulerError, match="has changed since it was fetched"):
        ruler.check_data([ruler.TASKS["mk_niah_easy"]], ruler.Options(data_dir=tmp_path))


@pytest.mark.parametrize("row", ["{", "[]", {"choices": ["a"]}, {"answer": "B"}, {"answer": 4}, {"question": None}])
def test_a_bad_substitute_names_its_line(row, tmp_path):
    path = tmp_path / "own.jsonl"
    path.write_text(json.dumps(QUESTION) + "\n" + (row if isinstance(row, str) else json.dumps(QUESTION | row)))
    with pytest.raises(RulerError, match=r"own\.jsonl, line 2: expected"):
        fetch(tmp_path / "data", substitute_mmlu=path)

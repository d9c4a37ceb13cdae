"""Long answers: an upload is compressed, and a passage is stored once and goes with its last job."""

import gzip
import io
import json
import random
import zlib

import pytest
from sqlmodel import select

from leadline.engine import uploads as laying_out
from leadline.errors import InputError
from leadline.pruning.jobs import delete_job, delete_upload, list_uploads
from leadline.store import uploads
from leadline.store.passages import PassageStore, with_passages, without_passages
from leadline.store.tables import Blob, BlobUse, Sample
from tests.api.web.visiting import Visitor
from tests.driving import AUTH, run_job

PASSAGES = [f"The zebrafish number {number} swims upstream. " * 30 for number in range(10)]
ROWS = [
    {"id": f"q{n}", "question": f"Which {n}?", "answer": "A fish [1].", "contexts": PASSAGES[n:] + PASSAGES[:n]}
    for n in range(3)
]


def stored(service, table):
    return service.db.look(lambda session: session.exec(select(table)).all())


def copies_of(service, text):
    blobs = [zlib.decompress(blob.data).decode() for blob in stored(service, Blob)]
    return sum(text in each for each in (*blobs, *(json.dumps(sample.detail) for sample in stored(service, Sample))))


def test_a_passage_is_stored_once_shown_with_its_sample_and_deleted_with_its_last_job(each_service, tmp_path):
    (file := tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    first, second = (run_job(each_service, {"rag": {"answers": str(file), "metrics": ["citations"]}}) for _ in range(2))
    assert copies_of(each_service, PASSAGES[0]) == 1
    delete_job(each_service.db, first.id)
    http, path = Visitor(each_service, headers=AUTH), f"/v1/jobs/{second.id}/samples"
    listing = http.get(path)
    assert "zebrafish" not in listing.text
    assert [item["detail"]["answer"]["answer"] for item in listing.json()["items"]] == ["A fish [1]."] * 3
    contexts = http.get(f"{path}/rag:1").json()["detail"]["answer"]["contexts"]
    assert [context["text"] for context in contexts] == ROWS[1]["contexts"]
    delete_job(each_service.db, second.id)
    assert stored(each_service, Blob) == stored(each_service, BlobUse) == []


def test_every_list_of_passages_comes_back_as_it_was(service):
    passages = [{"id": "named"}, {"id": "short", "text": "é"}, *({"id": "1", "text": text} for text in PASSAGES)]
    steps = [{"name": "search", "results": passages[1:]}, {"name": "add"}]
    answer = {"id": "q", "answer": "So", "contexts": passages, "earlier_contexts": passages[:2], "steps": steps}
    kept = PassageStore(service.db, "job").take_from(answer)
    assert "zebrafish" not in json.dumps(kept)
    assert service.db.look(lambda session: with_passages(session, kept)) == answer
    assert without_passages(kept) == without_passages(answer)
    assert without_passages(kept)["steps"] == [{"name": "search"}, {"name": "add"}]
    short = {"id": "q", "answer": "So", "contexts": passages[:3]}
    assert without_passages(PassageStore(service.db, "job").take_from(short)) == short


def read_upload(service, upload_id):
    with service.db.read() as session, uploads.open_upload(session, upload_id) as (name, content):
        return name, content.read()


def test_a_large_upload_is_compressed_over_a_long_range_and_kept_in_pieces(each_service, monkeypatch):
    monkeypatch.setattr(uploads, "_PIECE_BYTES", 200_000)
    data = random.Random(0).randbytes(500_000) * 10
    other = uploads.put_upload(each_service.db, "b.jsonl.gz", io.BytesIO(gzip.compress(b"{}")))
    upload_id, again = (uploads.put_upload(each_service.db, "a.jsonl", io.BytesIO(data)) for _ in range(2))
    (listed, _), total = each_service.db.look(list_uploads)
    assert (listed.id, total, len(stored(each_service, Blob))) == (again, 2, 4)
    assert 500_000 < listed.size < 510_000
    assert read_upload(each_service, upload_id) == ("a.jsonl", data)
    delete_upload(each_service.db, upload_id)
    assert [read_upload(each_service, blob.id) for blob in stored(each_service, Blob)] == [("b.jsonl", b"{}")]
    assert other == stored(each_service, Blob)[0].id


def test_an_upload_that_was_cut_off_is_refused_and_never_read_in_part(service):
    with uploads.compressed(io.BytesIO(b'{"answer": "So"}\n' * 100_000)) as packed:
        upload_id = uploads.put_upload(service.db, "a.jsonl", io.BytesIO(packed.read()[:-5]))
    with pytest.raises(InputError, match="cut off"):
        read_upload(service, upload_id)


def test_only_answers_in_jsonl_may_pass_the_limit_on_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(laying_out, "MOST_UNPACKED_BYTES", 1000)
    lines = b'{"answer": "%s"}\n' % (b"So " * 10_000) * 50
    assert laying_out.unpack("a.jsonl", io.BytesIO(lines), tmp_path / "a", are_answers=True).read_bytes() == lines
    monkeypatch.setattr(laying_out, "MOST_ANSWERS", 5)
    for number, (data, are_answers) in enumerate([(lines, False), (b"answer\n" + lines[:9999], True), (lines, True)]):
        with pytest.raises(InputError, match="unpacks to over"):
            laying_out.unpack("a.jsonl", io.BytesIO(data), tmp_path / str(number), are_answers=are_answers)

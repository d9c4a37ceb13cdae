"""Uploads, and archives that would leave their folder or explode."""

import gzip
import io
import json
import random
import tarfile
import tempfile
import zipfile
from contextlib import suppress

import openpyxl
import pyarrow.parquet
import pytest

from leadline.engine import uploads
from leadline.errors import InputError
from tests.driving import EXAMPLES

MB = 1024**2
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(name, data=b"", **fields):
    buffer, member = io.BytesIO(), tarfile.TarInfo(name)
    for field, value in ({"size": len(data)} | fields).items():
        setattr(member, field, value)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def document(text):
    body = f"<body><p><r><t>{text}</t></r></p></body>"
    return zipped({"word/document.xml": f'<document xmlns="{WORD}">{body}</document>'})


def workbook(**cells):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for place, value in cells.items():
        book.active[place] = value
    book.save(buffer)
    return buffer.getvalue()


def understated(data):
    """Its index says that the one file in it has 10 bytes."""
    size = data.rindex(b"PK\x01\x02") + 24
    return data[:size] + (10).to_bytes(4, "little") + data[size + 4 :]


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch, tmp_path):
    monkeypatch.setattr(uploads, "MOST_UNPACKED_BYTES", 2 * MB)
    monkeypatch.setattr(uploads, "MOST_FILES", 50)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))


def post_job(http, **files):
    files = {"answers": ("answers.jsonl", (EXAMPLES / "answers.jsonl").read_bytes())} | files
    rag = {field: http.post("/v1/uploads", files={"file": file}).json()["id"] for field, file in files.items()}
    return http.post("/v1/jobs", json={"rag": rag | {"metrics": ["citations"]}})


def test_archives_that_escape_or_explode_are_refused_and_leave_nothing(http, tmp_path):
    outside, swelling = tmp_path / "outside.md", "a" * 3 * MB
    cases = [
        ("c.zip", zipped({"../../../outside.md": "x"}), "leads out of the upload"),
        ("c.zip", zipped({"..\\..\\..\\outside.md": "x"}), "leads out of the upload"),
        ("c.zip", zipped({str(outside): "x"}), "leads out of the upload"),
        ("c.tgz", tarred("a/../../../../outside.md", b"x"), "leads out of the upload"),
        ("c.tgz", tarred("a.md", type=tarfile.SYMTYPE, linkname=str(outside)), "is a link or a device"),
        ("c.tgz", tarred("a.md", type=tarfile.LNKTYPE, linkname=str(outside)), "is a link or a device"),
        ("c.tgz", tarred("a.md", type=tarfile.FIFOTYPE), "is a link or a device"),
        ("c.zip", zipped({"a/" * 1500 + "a.md": "x"}), "folders deep"),
        ("c.zip", zipped({"a": "x", "a/b.md": "x"}), "cannot be unpacked"),
        ("c.zip", zipped({f"{number}.md": "x" for number in range(51)}), "over 50 files"),
        ("c.zip", zipped({"a.md": swelling}), "unpacks to over 2 MB"),
        ("c.zip", understated(zipped({"a.md": swelling})), "unpacks to over 2 MB"),
        ("c.zip", zipped({"a.md": swelling}, zipfile.ZIP_BZIP2), "not compressed with Deflate"),
        ("c.tar.gz", tarred("a.md", swelling.encode()), "unpacks to over 2 MB"),
        ("c.tar.gz", tarred(swelling), "unpacks to over 2 MB"),
        ("c.tar.gz", gzip.compress(b"not a tar"), "cannot be unpacked"),
        ("c.docx", document(swelling), "c.docx unpacks to over"),
        ("c.docx", b"prefix" + understated(document(swelling)), "c.docx unpacks to over"),
        ("c.zip", zipped({f"{number}.docx": document(swelling[:MB]) for number in range(3)}), ".docx unpacks to over"),
        ("c.xlsx", zipped({"xl/sharedStrings.xml": swelling}), "c.xlsx unpacks to over"),
        ("c.csv", workbook(A1="text", XFD5000="far"), "spans over 10,000,000 cells"),
        ("c.xlsx", workbook(XFD5000="far"), "spans over 10,000,000 cells"),
    ]
    for name, data, detail in cases:
        reply = post_job(http, corpus=(name, data))
        assert (reply.status_code, detail in reply.json().get("detail", "")) == (422, True), (detail, reply.text[:300])
    assert (outside.exists(), list((tmp_path / "scratch").iterdir())) == (False, [])


def test_ordinary_archives_and_office_files_are_read(http):
    quote = "Returns are accepted within 30 days."
    answers = ("a.xlsx", workbook(A1="id", B1="question", C1="answer", A2="q1", B2="Can I return it?", C2=quote))
    for corpus in (("c.zip", zipped({"docs/a.docx": document(quote)})), ("c.tgz", tarred("./a.md", quote.encode()))):
        reply = post_job(http, corpus=corpus, answers=answers)
        assert reply.status_code == 202, reply.text


def test_a_parquet_file_is_held_to_the_size_of_its_rows(tmp_path):
    def repeating(rows):
        buffer, column = io.BytesIO(), pyarrow.array(["a" * 10_000] * rows).dictionary_encode()
        pyarrow.parquet.write_table(pyarrow.table({"text": column}), buffer)
        return buffer.getvalue()

    assert uploads.unpack("c.parquet", io.BytesIO(repeating(100)), tmp_path / "small").read_bytes() == repeating(100)
    with pytest.raises(InputError, match=r"Parquet file .* unpacks to over 2 MB"):
        uploads.unpack("c.csv", io.BytesIO(repeating(300)), tmp_path / "large")


def test_a_damaged_archive_is_the_users_fault_and_never_a_crash(tmp_path):
    draw, refused = random.Random(0), 0
    whole = {"c.zip": zipped({"a/b.md": "text " * 50, "c.md": "x"}), "c.tar": gzip.decompress(tarred("a.md", b"x"))}
    for number in range(400):
        name, data = draw.choice(list(whole.items()))
        damaged = bytearray(data)
        for _ in range(3):
            damaged[draw.randrange(min(len(data), 512))] = draw.randrange(256)
        refused += 1
        with suppress(InputError):
            uploads.unpack(name, io.BytesIO(damaged), tmp_path / str(number))
            refused -= 1
    assert refused > 200


def test_a_fault_names_the_callers_file_and_no_folder_of_the_servers(http, tmp_path):
    question = {"id": "q1", "question": "What?", "spans": [{"document": "../../answers/answers.jsonl", "text": "id"}]}
    for files in (
        {"dataset": ("mine.jsonl", b'{"id": "q1"\n{')},
        {"dataset": ("mine.zip", zipped({"mine.jsonl": "{}"}))},
        {"dataset": ("mine.jsonl", json.dumps(question).encode()), "corpus": ("a.md", b"Some text.")},
    ):
        reply = post_job(http, **files)
        assert (reply.status_code, reply.json()["detail"].startswith("rag.dataset: ")) == (422, True)
        assert str(tmp_path) not in reply.text


def test_an_upload_keeps_only_the_last_part_of_its_name(http):
    def post(name):
        return http.post("/v1/uploads", files={"file": (name, b"text")})

    assert {post(name).json()["id"] for name in ("a.md", "../../a.md", "C:\\docs\\a.md")} == {post("a.md").json()["id"]}
    assert {post(name).status_code for name in ("..", "/", "a" * 300)} == {422}

import zipfile

import pytest

from rag_eval.errors import DataError
from rag_eval.reading.corpus import read_corpus


def pdf(stream):
    return (
        b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R"
        b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        + b"4 0 obj<</Length %d>>stream\n%s\nendstream endobj\n" % (len(stream), stream)
        + b"trailer<</Root 1 0 R>>\n%%EOF"
    )


def docx(path, body):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(
            "word/document.xml",
            '<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
            'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
            f'xmlns:v="urn:schemas-microsoft-com:vml"><body>{body}</body></document>',
        )


def test_word_keeps_a_non_breaking_hyphen_and_reads_a_text_box_once(tmp_path):
    box = "<txbxContent><p><r><t>Call first.</t></r></p></txbxContent>"
    docx(
        tmp_path / "a.docx",
        "<p><r><t>In 5</t><noBreakHyphen/><t>7 days</t><br/><t>or less.</t></r></p>"
        f'<p><r><mc:AlternateContent><mc:Choice Requires="wps"><drawing>{box}</drawing></mc:Choice>'
        f"<mc:Fallback><pict><v:shape><v:textbox>{box}</v:textbox></v:shape></pict></mc:Fallback>"
        "</mc:AlternateContent></r></p>"
        "<tbl><tr><tc><p><r><t>Solo</t></r></p></tc><tc><p><r><t>$6</t></r></p></tc></tr></tbl>",
    )
    assert read_corpus(tmp_path)["a.docx"] == "In 5\u20117 days\nor less.\n\nCall first.\n\nSolo | $6\n"


def test_a_folder_of_every_kind(tmp_path, caplog):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "deep" / "cafe\u0301.MD").write_bytes("One\r\ntwo\0".encode("utf-8-sig"))
    (tmp_path / "page.html").write_text(
        "<style>p{}</style><h1>Fees</h1><!-- old --><p>No <b>fee</b>s\n &amp; no<br>tax</p>"
        "<table><tr><td>Solo</td> <td>$6</td></tr></table><pre>a\n  b</pre>"
    )
    (tmp_path / "terms.pdf").write_bytes(pdf(b"BT /F 12 Tf 20 200 Td (Within 30 days.) Tj 0 -14 Td (No fee.) Tj ET"))
    docx(tmp_path / "note.docx", "<p><r><t>A</t></r><r><t>b</t></r></p>")
    for name in (".DS_Store", "logo.png", "questions.jsonl"):
        (tmp_path / name).write_text("not a document")
    assert read_corpus(tmp_path) == {
        "deep/café.MD": "One\ntwo\ufffd",
        "note.docx": "Ab\n",
        "page.html": "Fees\n\nNo fees & no\ntax\n\nSolo | $6\n\na\n  b\n",
        "terms.pdf": "Within 30 days.\nNo fee.\n",
    }
    assert "questions.jsonl" in caplog.text


def test_a_table_of_documents(tmp_path):
    (tmp_path / "corpus.jsonl").write_text('{"_id": "a", "text": "One"}\n{"_id": "b", "text": "Two"}\n')
    assert read_corpus(tmp_path / "corpus.jsonl") == {"a": "One", "b": "Two"}


def test_every_unreadable_document_is_named(tmp_path):
    for name, data in {"a.pdf": b"junk", "b.pdf": pdf(b""), "c.txt": bytes(range(256)), "d.docx": b"junk"}.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=r"a.pdf: not a PDF.*\n.*b.pdf: .*OCR.*\n.*c.txt: .*not text.*\n.*d.docx"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("", "no text"), ("absent", "no such"), ("x" * 300, "no such")])
def test_no_corpus(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        read_corpus(tmp_path / name)


def test_a_pdf_that_takes_too_long_is_named(tmp_path, monkeypatch):
    (tmp_path / "slow.pdf").write_bytes(pdf(b"BT /F 12 Tf 20 200 Td (Late.) Tj ET"))
    monkeypatch.setattr("rag_eval.reading.corpus.SECONDS", 0)
    with pytest.raises(DataError, match=r"slow.pdf: it was still being read after the 0 s"):
        read_corpus(tmp_path)

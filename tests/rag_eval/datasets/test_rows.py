import json

import openpyxl
import pytest

from rag_eval.datasets import read_rows
from rag_eval.errors import DataError

ROWS = [{"question": "Un café, déjà?", "answer": "Oui"}, {"question": "Why; really?", "answer": 'It is "free"'}]
CSV = 'question,answer\n"Un café, déjà?",Oui\nWhy; really?,"It is ""free"""\n'
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(tmp_path, content, name="rows.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        *(CSV.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("question,answer", " Question , ANSWER "),
        f"Questions\nMade in March, for the bot\n,\n{CSV}\n,\nTotal: 2 rows,\n",
        f"```csv\n{CSV}```\n",
        CSV.replace("Oui\n", "Oui\nquestion,answer\n"),
        'sep=;\nquestion;answer\nUn café, déjà?;Oui\n"Why; really?";"It is ""free"""\n',
        'question\tanswer\nUn café, déjà?\tOui\nWhy; really?\tIt is "free"\n',
        JSONL,
        f"\ufeff{JSONL}\n\n".replace("\n", "\r\n"),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        json.dumps({key: {str(n): row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]}),
        json.dumps({"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}),
    ],
)
def test_an_ordinary_file_reads_as_a_clean_one(tmp_path, content):
    assert [row.fields for row in read(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Можно ли вернуть товар после покупки и получить деньги обратно на карту?", "cp1251"),
        ("購入した商品は三十日以内であれば返品できますか。送料はどちらが負担しますか。", "shift_jis"),
        ("购买的商品可以在三十天之内退货吗？运费由谁来承担？退款需要多长时间？", "gbk"),
        ("Größe – „passt“ für 5 €?", "cp1252"),
    ],
)
def test_legacy_encodings(tmp_path, text, codec):
    assert read(tmp_path, f"question\n{text}\n".encode(codec))[0].fields == {"question": text}


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    book.active.append(["The questions are on the next sheet."])
    sheet = book.create_sheet("Set")
    for cells in (["Support set"], [], [None, "ID", "Question"], [None, 7, "Why?"]):
        sheet.append(cells)
    book.save(tmp_path / "set.xlsx")
    assert read_rows(tmp_path / "set.xlsx") == [
        (f"{tmp_path}/set.xlsx, sheet 'Set', row 4", {"id": 7, "question": "Why?"})
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "set.xlsx")
    with pytest.raises(DataError, match="each hold a table"):
        read_rows(tmp_path / "set.xlsx")


def test_a_question_that_opens_like_a_footer_is_kept(tmp_path):
    rows = read(tmp_path, "question,answer\nWhy?,So\nTotal cost of the family plan,\n")
    assert rows[-1].fields["question"] == "Total cost of the family plan"


def test_a_line_separator_inside_a_string_does_not_end_the_row(tmp_path):
    rows = read(tmp_path, '{"question": "a\u2028b"}\n{"question": "c\\u0000\\ud83d"}\n')
    assert [row.fields["question"] for row in rows] == ["a\u2028b", "c\ufffd\ufffd"]


def test_every_bad_line_is_listed(tmp_path):
    with pytest.raises(DataError) as caught:
        read(tmp_path, '{"a": 1}\n{"a": 1,}\n\n[1]\n{"a": 1, "a": 2}\n{"a": "cut', "rows.jsonl")
    assert sorted(fault.split("line ")[1][0] for fault in caught.value.faults) == ["2", "4", "5", "6"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("question,answer\n", "no rows"),
        ("question,answer\nWell, why?,So\n", "line 2: 3 cells under 2"),
        ('question,answer\nWhy?,So\n"Open,So\nMore?,Yes\n', "line 3: a cell opens"),
        ("question,Question\na,b\n", "2 columns are named"),
        ('{"question": ["a", "b"], "answer": ["c"]}', "differ in length"),
        ("[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04broken", "not a workbook"),
        (bytes(range(256)) * 4, "not read"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_names_its_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)

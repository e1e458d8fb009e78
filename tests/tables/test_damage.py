"""However a table is quoted or damaged, its rows come out as they went in, or reading fails."""

import csv
import io
import random

import pytest

from kneekit.errors import TableError
from kneekit.tables.parsing import read_table

UID = "StudyInstanceUID"
SENTENCES = (
    "No effusion.",
    "Complete ACL tear",
    "Tear, 3 mm deep",
    "Normal",
    "Intact; no cyst",
    "Impression:\tbruise",
    '"Bucket handle" tear',
    '"Old injury',
    'A cyst of 2"',
    "3,5 mm Riss",
    "1. Fracture",
    "Ρήξη | έσω",
    "",
)
ID_STYLES = (
    lambda row: f"1.2.840.{row * 7}",
    lambda row: f"A{row:05}",
    lambda row: f"{4_100_000 + row}",
    lambda row: f"knee {row} left",
)
ANY_IDS = ("1.2.3", "Anna's left knee", "Müller, H.", "x", "case #4 (redo)", "007", 'the "odd" one', "Dr. Who:")


def made_up_table(rng, ids):
    header = [UID, "Report", *rng.sample(["ACL", "Site"], rng.randint(0, 2))]
    if rng.random() < 0.3:
        rng.shuffle(header)
    rows = []
    for uid in ids:
        report = rng.choice("\n ").join(rng.choices(SENTENCES, k=rng.randint(1, 3))).strip()
        cells = {UID: uid, "Report": report, "ACL": rng.choice(["0", "1", ""]), "Site": rng.choice(["north", ""])}
        rows.append([cells[name] for name in header])
    return header, rows


def quoted_lines(rows, delimiter, quoting=csv.QUOTE_MINIMAL):
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(row)
        yield line.getvalue()


def cells_read(path, text, header):
    path.write_text(text, encoding="utf-8", newline="")
    table = read_table(path, UID)
    table.keys(UID)
    return [list(row) for row in zip(*map(table.text, header), strict=True)]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_properly_quoted_table_is_read_whatever_its_ids_and_reports(tmp_path, delimiter):
    rng = random.Random(delimiter)
    for _ in range(100):
        ids = rng.sample(ANY_IDS, 5) if rng.random() < 0.5 else list(map(rng.choice(ID_STYLES), range(1, 6)))
        header, rows = made_up_table(rng, ids)
        text = "".join(quoted_lines([header, *rows], delimiter, rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])))
        assert cells_read(tmp_path / "t.csv", text.replace("\n", rng.choice(["\n", "\r\n"])), header) == rows, text


def damaged(rng, header, rows, delimiter):
    lines = list(quoted_lines([header, *rows], delimiter))
    share_unquoted = rng.choice([0, 0.3, 1])
    for line, row in enumerate(rows, 1):
        if rng.random() < share_unquoted:
            lines[line] = delimiter.join(row) + "\n"
    damage = rng.randrange(6)
    if damage == 0:
        lines = [line.rstrip(f"{delimiter}\n") + "\n" for line in lines]
    elif damage == 1:
        lines[0] = lines[0].replace("\n", delimiter * 3 + "\n")
    elif damage == 2:
        lines.insert(rng.randint(1, len(lines)), "\ufeff" + lines[0])
    elif damage == 3:
        lines.insert(rng.randint(0, len(rows)), lines.pop(0))  # as by sorting
    elif damage == 4:
        lines.append("Printed by the archive\n")
    return "".join(lines)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_rows_in_equal_rows_out_or_reading_fails(tmp_path, delimiter):
    rng, times_read = random.Random(delimiter), 0
    for _ in range(300):
        header, rows = made_up_table(rng, map(rng.choice(ID_STYLES), range(1, rng.randint(3, 6))))
        text = damaged(rng, header, rows, delimiter)
        try:
            found = cells_read(tmp_path / "t.csv", text, header)
        except TableError:
            continue
        times_read += 1
        place = header.index(UID)
        assert [row[place] for row in found] == [row[place] for row in rows], text
        assert [words_of(row) for row in found] == [words_of(row) for row in rows], text
    assert times_read > 50


def words_of(row):
    """A file without quoting cannot say whether a quote is part of a cell."""
    return "".join(filter(str.isalnum, "".join(row)))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("1.2.1,No effusion.\nComplete ACL tear.\n1.2.2,Normal\n", "line 3: has 1 of the header's 2 cells"),
        ("1.2.1,No effusion.\nComplete tear, old.\n1.2.2,Normal\n", "line 3: has text for its id"),
        ("left knee,No effusion.\nComplete tear\nright knee,Normal\n", "line 3: has 1 of"),
        ('1.2.1,"Old injury\n1.2.2,Normal\n1.2.3,A cyst of 2"\n', "line 2: a quote opens a cell that takes in line 3"),
    ],
)
def test_the_line_of_the_damage_is_named(tmp_path, rows, said):
    with pytest.raises(TableError, match=said):
        cells_read(tmp_path / "t.csv", f"{UID},Report\n{rows}", [UID])


@pytest.mark.parametrize("first", ['"Old injury', '"Bucket handle" tear'])
def test_tabs_need_no_quoting(tmp_path, first):
    rows = [["1.2.1", first], ["1.2.2", "Normal"], ["1.2.3", 'A cyst of 2"']]
    text = "".join("\t".join(row) + "\n" for row in [[UID, "Report"], *rows])
    assert cells_read(tmp_path / "t.tsv", text, [UID, "Report"]) == rows

"""A text table gives the clean file's result, or an error that names the line."""

import os
from pathlib import Path

import numpy as np
import pytest
from program import (
    BACKEND,
    SANITIZED,
    assert_nearest,
    error_of,
    knn,
    peak_mebibytes,
    random_rows,
)

ROWS = np.array([[1.5, -2, 30], [4, 5.25, 6], [7, 8, -0.5], [1, 1, 2.5], [0.25, 9, 3]])
BODY = "1.5,-2,30\n4,5.25,6\n7,8,-0.5\n1,1,2.5\n0.25,9,3\n"
HEADED = "x,y,z\n" + BODY
MANY = random_rows(12, 3, seed=3) + np.array([0.5, 0.25, 0.75])
SEARCH = f"--train a.csv -k 3 -o out.h5 --overwrite --backend {BACKEND}"


def each_line(pattern, text=BODY):
    return "".join(pattern.format(line, i) + "\n" for i, line in enumerate(text.splitlines()))


def text_of(rows, separator=","):
    return "".join(separator.join(f"{value:g}" for value in row) + "\n" for row in rows)


def named(names, separator=","):
    """MANY, each row after a name. The names that are not given are w0, w1 and so on."""
    lines = text_of(MANY, separator).splitlines()
    return "".join(f"{names.get(i, f'w{i}')}{separator}{line}\n" for i, line in enumerate(lines))


def write(text, path="a.csv"):
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def assert_reads(text, options="", rows=ROWS):
    write(text)
    assert "a.csv" not in knn(f"{SEARCH} {options}").stderr
    assert_nearest("out.h5", rows, rows, 3, without_self=True)


def assert_refuses(text, line, word, options=""):
    write(text)
    message = error_of(f"{SEARCH} {options}")
    assert f"line {line}:" in message and word in message


@pytest.mark.parametrize("clean", [BODY, HEADED], ids=["bare", "headed"])
@pytest.mark.parametrize(
    "change",
    [
        *[
            lambda text, mark=mark: text.replace(",", mark)
            for mark in [",", ";", "\t", "|", " ", "   ", " , "]
        ],
        *[lambda text, mark=mark: text.replace(",", mark).replace(".", ",") for mark in ";\t "],
        *[lambda text, end=end: text.replace("\n", end) for end in ["\r\n", "\r", "\n\n", ",\n", "\r\r\n"]],
        *[
            lambda text, name=name: ("\ufeff" + text).encode(name)
            for name in ["utf-8", "utf-16-le", "utf-16-be"]
        ],
        lambda text: each_line('"{}"', text.replace(",", '","')),
        lambda text: each_line('"{}"', text.replace(",", '","').replace(".", ",")),
        lambda text: text + ",,\n,,\n\x1a",
        lambda text: "Survey of 2024\n" + text,
        lambda text: '# a "remark\n' * 300 + text.replace("\n4", '\n#9,9,9\n# 9,9,9\n#x,y,z\n#a, "b\n4'),
        lambda text: text.rstrip(),
        lambda text: "sep=:\n" + text.replace(",", ":"),
        lambda text: "Survey of 2024\n\n" + text,
        lambda text: "Survey,,\n,,\n" + text,
        lambda text: "# made by a script, v2\n" + text + "# end\n",
        lambda text: text.replace("-", "\N{MINUS SIGN}").replace("30", "+3.0D+01"),
    ],
)
def test_the_same_table_saved_another_way(clean, change):
    assert_reads(change(clean))


@pytest.mark.parametrize(
    "text",
    [
        ",x,y,z\n" + each_line("{1},{0}"),
        ",0,1,2\n" + each_line("{1},{0}"),
        "Unnamed: 0,x,y,z\n" + each_line("{1},{0}"),
        '"x" "y" "z"\n' + each_line('"{1}" {0}').replace(",", " "),
        "# x y z\n" + BODY.replace(",", " "),
        "#x,y,z\n" + BODY,
        '"","x","y","z"\n' + each_line('"{1}",{0}'),
        "x\ty\tz\n" + each_line("row{1},{0}").replace(",", "\t"),
        each_line(",{}", HEADED),
        "Made in May\n\nx y z\n" + BODY.replace(",", " "),
        "Made,2024,\nSize,Place,\n" + HEADED,
    ],
)
def test_headings_and_row_names_of_pandas_r_and_numpy(text):
    assert_reads(text)
    assert_reads(text, "--columns " + ("2,0" if ",0,1" in text else "z,x"), ROWS[:, [2, 0]])


def test_columns_by_heading_range_and_number():
    text = 'Name, Größe ,"y\n(cm)",Z Pos\n' + each_line('"a, ""b""\nc",{}')
    for encoding in ["utf-8", "utf-16"]:
        assert_reads(text.encode(encoding), "--columns z_pos,Größe", ROWS[:, [2, 0]])
    assert_reads(text, "--columns '1:3 '", ROWS[:, :2])
    assert_reads(each_line("id{1},{0}"), "--columns 3,1", ROWS[:, [2, 0]])


def test_only_text_that_is_used_must_be_utf8():
    text = "name,Größe,y,z\n" + each_line("Zoë,{}")
    assert_reads(text.encode("cp1252"), "--columns y,z", ROWS[:, 1:])
    assert_refuses(text.encode("cp1252"), 1, "iconv", "--columns Größe")
    assert "Gr\\xf6\\xdfe" in error_of(f"{SEARCH} --columns typo")


@pytest.mark.parametrize(
    "data",
    [
        HEADED.encode("utf-16-le"),
        HEADED.encode("utf-32"),
        HEADED.encode("utf-16")[:-1],
        (HEADED + "\ud800\n").encode("utf-16", "surrogatepass"),
        HEADED.encode() + bytes(100),
    ],
    ids=["no mark", "utf-32", "cut", "lone surrogate", "zeros"],
)
def test_encodings_are_not_guessed(data):
    write(data)
    assert "UTF-8" in error_of(SEARCH)


def test_transposed():
    assert_reads(
        ",a,b,c,d,e\n" + each_line("gene{1},{0}", "\n".join(",".join(map(str, row)) for row in ROWS.T)),
        "--transposed --columns 1:3",
        ROWS[:, 1:],
    )
    knn("verify out.h5")


@pytest.mark.parametrize(
    "first", ["0,1,2", "x,1,2", "x,y,3", "2020,2021,2022", "5,1,5", "400.5,512.25,640.5", "-0.5,0.5,1.5"]
)
def test_header_settles_a_doubtful_first_row(first):
    text = f"{first}\n{text_of(MANY)}"
    assert_refuses(text, 1, "--header")
    assert_reads(text, "--header yes", MANY)
    knn("verify out.h5")
    if "x" not in first:
        assert_reads(text, "--header no", np.r_[[[float(cell) for cell in first.split(",")]], MANY])


@pytest.mark.parametrize(
    "rows",
    [np.r_[[[0, 0, 0]], MANY], np.arange(1, 13).reshape(4, 3), random_rows(50, 3, seed=1), MANY[:, :1]],
)
def test_plain_rows_raise_no_doubt(rows):
    assert_reads(text_of(rows), rows=rows)
    assert_reads(",".join("xyz"[: rows.shape[1]]) + "\n" + text_of(rows), rows=rows)


def test_a_second_line_of_text_is_skipped_only_on_request():
    for top in ["x,y,z\ncm,kg,s\n", "size,size,time\nx,y,z\n"]:
        assert_refuses(top + BODY, 2, "--header yes")
        assert_reads(top + BODY, "--header yes --columns z,x", ROWS[:, [2, 0]])


@pytest.mark.parametrize("second", ["nm,400.5,512.25,640.5", "axis,0,1,0", ",0.5,1.5,0.5"])
def test_a_second_line_of_numbers_is_no_point_unless_it_is_said(second):
    text = f"part,a,b,c\n{second}\n{named({})}"
    assert_refuses(text, 2, "more headings", "--columns 1:4")
    first = [float(cell) for cell in second.split(",")[1:]]
    assert_reads(text, "--columns 1:4 --header yes", np.r_[[first], MANY])


def test_two_lines_of_numbers_as_headings():
    assert_refuses("0,0,1\n0,1,0\n" + text_of(MANY), 1, "--header")
    assert_refuses("0,0,1\n0,1,0\n" + text_of(MANY), 2, "more headings", "--header yes")


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("id,", [7] * 12),
        ("user_id,", [3, 1] * 6),
        ("Unnamed: 0.1,", [0] * 12),
        ("X,", range(1, 13)),
        ("halo,", [5, 3, 99, 14, 2, 8, 61, 7, 40, 1, 23, 11]),
        ("", [f"{i:.3e}" for i in range(12)]),
    ],
)
def test_an_id_is_no_coordinate(heading, ids):
    text = (heading and heading + "x,y,z\n") + named(dict(enumerate(ids)))
    if heading.startswith("Unnamed"):  # pandas saved its index twice
        text = each_line(",{}", text).replace("\n,", "\n5,")
    write(text)
    assert "--columns" in error_of(SEARCH)
    assert_reads(text, "--columns 1:4", MANY)
    assert_reads(text, "--columns 0:4", np.c_[np.array(ids, float), MANY])


def test_an_id_after_the_coordinates():
    for text in ["x,y,z,objID\n" + each_line("{0},{1}7"), each_line("{0},{1}", text_of(MANY))]:
        write(text)
        assert "an id" in error_of(SEARCH)


@pytest.mark.parametrize("separator", ",\t")
def test_stray_quotes_swallow_no_rows(separator):
    for names in [{2: '"So', 7: 'then."'}, {0: '"So', 1: 'then."'}, {3: '"', 4: '"'}]:
        assert_refuses(named(names, separator), min(names) + 1, "quote", "--columns 1:4")
    assert_reads(named({2: '"So', 7: '"A" b', 9: 'a 5" disk'}, separator), "--columns 1:4", MANY)
    last = 'x,y,z,"name\n' + each_line("{},a").replace("2.5,a", '2.5,a"')
    assert_refuses(last.replace(",", separator), 1, "quote", "--columns 0:3")


def test_a_name_that_starts_with_a_hash():
    for name in ["#w4", "# w4", "%w4", "//w4"]:
        assert_refuses(named({4: name}), 5, "comment", "--columns 1:4")
    assert_reads(named({4: '"#w4"'}), "--columns 1:4", MANY)
    assert_reads(named({i: f"#{i}f" for i in range(12)}), "--columns 1:4", MANY)
    assert_reads(BODY.replace("\n4", "\n#9,9,9\n4"), "--columns 1:3", ROWS[:, 1:])
    assert_refuses(BODY.replace("\n4", "\n#old 9,9,9\n4"), 2, "comment", "--columns 1:3")


def test_word_vectors():
    marks = dict(enumerate([",", '"', "#", "1,000", ";", '"So', 'then"', '"', "##", "nan", "|"]))
    assert_reads(named(marks, " "), "--columns 1:4", MANY)
    counted = "12 3\n" + named(marks | {1: "#tag", 2: "\xa0", 11: "total"}, " ").replace("\n", " \n")
    assert_reads(counted, rows=MANY)
    assert_reads("sep= \n" + each_line("w{1} {0}", text_of(MANY[:, :1])), "--columns 1:2", MANY[:, :1])
    assert_reads(counted, "--columns 1:3", MANY[:, :2])
    assert_reads("12 3\n" + named({i: i * i for i in range(12)}, " "), rows=MANY)
    assert_refuses(counted.replace("12 3", "13 3", 1), 1, "12 words")


def test_the_remedies_for_doubtful_numbers():
    for text, rows in [
        ("1,2340;5\n2,5000;7\n", [[1.234, 5], [2.5, 7]]),
        ("sep=;\nx\n1,5\n2,5\n", [[1.5], [2.5]]),
    ]:
        rows = np.array(rows * 2)
        assert_reads(text + "".join(text.splitlines(keepends=True)[-2:]), rows=rows)
    assert_reads("x,y\n" + BODY, "--header no")
    for spelled, value in [(f"{2**60}", 2**60), (f"-{2**53 + 1}e0", -(2**53)), ("1e-400", 0)]:
        assert_reads(BODY.replace("30", spelled), rows=np.where(ROWS == 30, value, ROWS))


@pytest.mark.parametrize(
    ("text", "line", "word"),
    [
        (HEADED.replace("5.25", ""), 3, "column y is missing"),
        (HEADED.replace("1.5", "NA"), 2, "missing"),
        (HEADED.replace("1.5", "1.5 cm"), 2, "'1.5 cm'"),
        (HEADED.replace("5.25", '"1,234.5"'), 3, "thousands"),
        (HEADED.replace(",5.25", ""), 3, "2 cells"),
        (BODY.replace("1.5", "#DIV/0!"), 1, "#DIV/0!"),
        (BODY.replace("7,8,-0.5", "#NV,#NV,#NV"), 3, "commented"),
        (HEADED.replace("30\n", "30\n,,\n"), 3, "missing"),
        (",,\n" + BODY, 1, "missing"),
        ("None,-,?\n" + BODY, 1, "missing"),
        (each_line(",{}"), 1, "missing"),
        ("x\n1.5\n\n2\n3\n4\n", 3, "missing"),
        ("1;2;3\n" + BODY, 1, "cells"),
        ("x,y\n" + BODY, 1, "headings"),
        ("w0,,,\n" + named({}), 1, "w0"),
        (HEADED.replace("30", str(2**53 + 1)), 2, "round"),
        (HEADED.replace("30", f"-{10**30}"), 2, "round"),
        ("1,234;5\n2,500;7\n", 1, "thousands"),
        ("1.234;5\n2.500;7\n", 1, "thousands"),
        ((",0,1,2\n" + each_line("{1},{0}")) * 2, 7, "repeated"),
        (BODY.replace(",30", ""), 1, "2 cells"),
        (BODY.replace("5.25", "5,25"), 2, "4 cells"),
        (HEADED.replace("7", '"7'), 4, "quote"),
        (HEADED + HEADED, 7, "repeated"),
        (",x,y,z\n" + each_line("{1},{0}") + "Total,1,2,3\n", 7, "total"),
        (BODY.replace(",", ";").replace("5.25", "5,25"), 2, "decimal marks"),
        ("1,234\t5\n2,500\t7\n", 1, "thousands"),
        ("x\n1,5\n2,5\n", 1, "Decimal commas"),
        ("400,410,420,430\n" + "0.5,0.25,1,2\n" * 5, 1, "--header"),
        (each_line("id{1},{0}"), 1, "--columns"),
    ],
)
def test_mistakes_name_their_line(text, line, word):
    assert_refuses(text, line, word)


def test_headings_that_move_between_files_are_refused():
    write(HEADED)
    write("z,y,x\n" + "\n".join(",".join(map(str, row)) for row in ROWS[:, ::-1]), "b.csv")
    assert "--columns" in error_of(f"{SEARCH} --query b.csv")
    assert "--columns" in error_of(SEARCH.replace("a.csv", "a.csv b.csv"))
    knn(f"{SEARCH} --query b.csv --columns x,y,z")
    assert_nearest("out.h5", ROWS, ROWS, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_of_many_blocks_on_two_ranks(encoding):
    rows = random_rows(30000, 4, seed=5)
    write(
        (
            "name,a,b,c,d\n"
            + "".join(
                f'"\U0001f30d\U0001f30d\r\nł {i}",{a},{b},{c},{d}\r\n' for i, (a, b, c, d) in enumerate(rows)
            )
        ).encode(encoding)
    )
    write("d,c,b,a\n1,2,3,4\n-9,0,9,0\n", "q.csv")
    write("a,b,c,d\n", "empty.csv")
    knn(f"{SEARCH} --query q.csv empty.csv --columns a,b,c,d --chunk-rows 1111", ranks=2)
    assert_nearest("out.h5", rows, np.array([[4, 3, 2, 1], [0, 9, 0, -9]]), 3)


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        ("", "1,"),
        ("", "1 "),
        ("", "7"),
        (HEADED + '"', "a"),
        (HEADED + '"', "a\n"),
        (HEADED, '"'),
        (HEADED, "\n"),
    ],
)
def test_a_huge_line_or_cell_is_refused_in_little_memory(start, filler):
    """The zeros after 60 MB would give another message, were they ever read."""
    write(start + filler * (60_000_000 // len(filler)))
    os.truncate("a.csv", 2**40)
    message, peak = knn(SEARCH, code=2).stderr, peak_mebibytes(SEARCH, code=2)
    os.remove("a.csv")
    assert "a.csv, line " in message
    assert SANITIZED or peak < 300

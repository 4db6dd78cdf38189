"""A CSV file gives the clean file's result, or an error that names the line."""

import os
from pathlib import Path

import numpy as np
import pytest
from program import BACKEND, assert_nearest, error_of, knn, random_rows

ROWS = np.array([[1.5, -2, 30], [4, 5.25, 6], [7, 8, -0.5], [1, 1, 2.5], [0.25, 9, 3]])
BODY = "1.5,-2,30\n4,5.25,6\n7,8,-0.5\n1,1,2.5\n0.25,9,3\n"
HEADED = "x,y,z\n" + BODY
SEARCH = f"--train a.csv -k 3 -o out.h5 --overwrite --backend {BACKEND}"


def each_line(pattern, text=BODY):
    return "".join(pattern.format(line, i) + "\n" for i, line in enumerate(text.splitlines()))


def write(text, path="a.csv"):
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def assert_reads(text, options="", rows=ROWS):
    write(text)
    finished = knn(f"{SEARCH} {options}")
    assert_nearest("out.h5", rows, rows, 3, without_self=True)
    return finished.stderr


@pytest.mark.parametrize("clean", [BODY, HEADED], ids=["bare", "headed"])
@pytest.mark.parametrize(
    "change",
    [
        *[
            lambda text, mark=mark: text.replace(",", mark)
            for mark in [",", ";", "\t", "|", " ", "   ", " , "]
        ],
        *[lambda text, mark=mark: text.replace(",", mark).replace(".", ",") for mark in ";\t "],
        *[
            lambda text, end=end: text.replace("\n", end)
            for end in ["\r\n", "\r", "\n\n", ",\n", "\n,,\n", "\r\r\n"]
        ],
        *[
            lambda text, name=name: text.encode(name)
            for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
        ],
        lambda text: each_line('"{}"', text.replace(",", '","')),
        lambda text: each_line('"{}"', text.replace(",", '","').replace(".", ",")),
        lambda text: each_line(",{}", text),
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
    ],
)
def test_headings_and_row_names_of_pandas_r_and_numpy(text):
    assert_reads(text)


def test_columns_by_heading_range_and_number():
    text = 'Name, Größe ,"y\n(cm)",Z Pos\n' + each_line('"a, ""b""\nc",{}')
    for encoding in ["utf-8", "latin-1", "utf-16"]:
        assert_reads(text.encode(encoding), "--columns z_pos,Größe", ROWS[:, [2, 0]])
    assert_reads(text, "--columns '1:3 '", ROWS[:, :2])
    assert_reads(each_line("id{1},{0}"), "--columns 3,1", ROWS[:, [2, 0]])


def test_transposed():
    assert_reads(
        ",a,b,c,d,e\n" + each_line("gene{1},{0}", "\n".join(",".join(map(str, row)) for row in ROWS.T)),
        "--transposed --columns 1:3",
        ROWS[:, 1:],
    )
    knn("verify out.h5")


@pytest.mark.parametrize("first", ["0,1,2", "x,1,2"])
def test_header_settles_a_doubtful_first_row(first):
    write(f"{first}\n{BODY}")
    assert "--header" in error_of(SEARCH)
    assert_reads(f"{first}\n{BODY}", "--header yes")
    knn("verify out.h5")
    assert_reads(f"0,1,2\n{BODY}", "--header no", np.r_[[[0, 1, 2]], ROWS])


def test_what_is_skipped_is_said():
    assert "line 1 is taken as a title" in assert_reads("Survey\n" + HEADED)
    assert "units" in assert_reads("x,y,z\ncm,kg,s\n" + BODY, "--columns x,y,z")
    assert "3 of the 4" in assert_reads(each_line("{},"))
    assert "line 3" in assert_reads(HEADED.replace("30\n", "30\n,,\n"))


@pytest.mark.parametrize(
    ("text", "line", "named"),
    [
        (HEADED.replace("5.25", ""), 3, "column y is missing"),
        (HEADED.replace("1.5", "NA"), 2, "missing"),
        (HEADED.replace("1.5", "1.5 cm"), 2, "'1.5 cm'"),
        (HEADED.replace("5.25", '"1,234.5"'), 3, "thousands"),
        (HEADED.replace(",5.25", ""), 3, "2 cells"),
        (BODY.replace("1.5", "#DIV/0!"), 1, "#DIV/0!"),
        (BODY.replace("1.5", "#1.5"), 1, "--header"),
        (BODY.replace(",30", ""), 1, "2 cells"),
        (BODY.replace("5.25", "5,25"), 2, "4 cells"),
        (HEADED.replace("7", '"7'), 4, "quote"),
        (HEADED + HEADED, 7, "'x'"),
        (",x,y,z\n" + each_line("{1},{0}") + "Total,1,2,3\n", 7, "total"),
        (BODY.replace(",", ";").replace("5.25", "5,25"), 2, "decimal marks"),
        ("1,234\t5\n2,500\t7\n", 1, "thousands"),
        ("x\n1,5\n2,5\n", 1, "decimal commas"),
        ("400,410,420,430\n" + "0.5,0.25,1,2\n" * 5, 1, "--header"),
        (each_line("id{1},{0}"), 1, "--columns"),
    ],
)
def test_mistakes_name_their_line(text, line, named):
    write(text)
    message = error_of(SEARCH)
    assert f"line {line}:" in message and named in message


def test_headings_that_move_between_files_are_refused():
    write(HEADED)
    write("z,y,x\n" + "\n".join(",".join(map(str, row)) for row in ROWS[:, ::-1]), "b.csv")
    assert "--columns" in error_of(f"{SEARCH} --query b.csv")
    assert "--columns" in error_of(SEARCH.replace("a.csv", "a.csv b.csv"))
    knn(f"{SEARCH} --query b.csv --columns x,y,z")
    assert_nearest("out.h5", ROWS, ROWS, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_of_many_blocks_on_two_ranks(encoding):
    rows = random_rows(9000, 4, seed=5)
    write(
        (
            "name,a,b,c,d\n"
            + "".join(f"\U0001f30d ł {i},{a},{b},{c},{d}\r\n" for i, (a, b, c, d) in enumerate(rows))
        ).encode(encoding)
    )
    write("d,c,b,a\n1,2,3,4\n-9,0,9,0\n", "q.csv")
    write("a,b,c,d\n", "empty.csv")
    knn(f"{SEARCH} --query q.csv empty.csv --columns a,b,c,d --chunk-rows 1111", ranks=2)
    assert_nearest("out.h5", rows, np.array([[4, 3, 2, 1], [0, 9, 0, -9]]), 3)


def test_the_size_limit():
    write(BODY)
    os.truncate("a.csv", 2**40)
    assert "256" in knn(SEARCH, code=2).stderr
    os.remove("a.csv")

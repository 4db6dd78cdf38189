"""Help, version, mistakes on the command line, and --config."""

import re
import subprocess
from pathlib import Path

import pytest
from program import BACKEND, CHECKOUT, ENVIRONMENT, SEARCH, assert_nearest, error_of, knn, words, write_rows


@pytest.mark.parametrize(
    "command", ["", "components", "devices", "inspect", "generate", "verify", "predict", "export"]
)
def test_help_has_an_example_and_the_manual_has_every_option(command):
    text = knn(f"{command} --help").stdout
    assert f"knn_mpi {command}" in text.split("Example")[1]
    manual = (CHECKOUT / "docs/usage.md").read_text(encoding="utf-8")
    options = re.findall(r"^ +(?:-\w, ?)?(--[a-z-]+|-k)", text, re.MULTILINE)
    assert "--help" in options
    assert [option for option in options if not re.search(f"[` ]{option}[` ]", manual)] == []


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_several_ranks_print_one_text(option):
    assert knn(option, ranks=3).stdout == knn(option).stdout


def test_version_names_back_ends_and_libraries():
    text = knn("--version").stdout
    assert re.match(r"knn_mpi \d+\.\d+\.\d+", text)
    for name in ["cpu", "cuda", "MPI", "HDF5"]:
        assert re.search(rf"^  {name} +\S", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--trian a.h5", "unknown option '--trian'"),
        ("data.h5", "unknown command 'data.h5'"),
        ("--backend cpu devices", "a command comes before its options"),
        ("-k 5 -o out.h5", "--train is missing"),
        ("--report r.json", "--train is missing"),
        ("--train a.h5 -o out.h5", "-k is missing"),
        ("--train a.h5 -k 5", "-o is missing"),
        ("--train a.h5 -k 5 -o --overwrite", "takes a path"),
        ("-k", "-k needs a value"),
        ("-k 0", "-k takes a whole number of at least 1"),
        ("-k 1 -k 2", "-k takes one value"),
        ("--metric l2", "sqeuclidean"),
        ("--backend gpu", "cuda"),
        ("--device 0,x", "--device"),
        ("--threads 0", "--threads"),
        ("--memory lots", "512M"),
        ("--device-memory 8Q", "--device-memory"),
        ("--chunk-rows 0", "--chunk-rows"),
        ("--batch-rows 1.5", "--batch-rows"),
        ("--config absent.toml", "absent.toml"),
        ("--config .", "was not readable"),
        ("--config /dev/zero", "give a file of options"),
        ("inspect", "SOURCE is missing"),
        ("verify", "RESULT is missing"),
        ("verify a.h5 b.h5", "unexpected argument 'b.h5'"),
        ("verify a.h5 --sample 0", "--sample"),
        ("generate --rows 5 -o d", "--columns is missing"),
        ("generate --type int4", "float16"),
        ("generate --distribution normal", "uniform"),
    ],
)
def test_mistakes_are_named(arguments, named):
    assert named in error_of(arguments)


def test_a_mistake_is_named_once_on_several_ranks():
    assert "--trian" in error_of("--trian a.h5", ranks=4)


def test_a_source_may_have_the_name_of_a_command(tables):
    Path("query.h5").rename("verify")
    knn(SEARCH.replace("query.h5", "verify"))
    assert_nearest("out.h5", *tables, 5)


def test_config_gives_options_and_the_command_line_wins(tables):
    train, query = tables
    write_rows("run #1/b, c.h5", train[:300])
    write_rows("a.h5", train[300:])
    Path("job.toml").write_text(f"""
        # Every kind of value.
        train = [
            "run #1/b, c.h5:x",  # first
            # "left out.h5",
            'a.h5',
        ]
        query = "query.h5"
        k = 4
        metric = "manhattan"
        output = "run #1/out.h5"
        backend = "{BACKEND}"
        memory = "512M"
        chunk-rows = 1_000
        quiet = true
        overwrite = false
    """)
    assert knn("--config job.toml", ranks=2).stdout == ""
    assert_nearest("run #1/out.h5", train, query, 4, "manhattan")
    assert "--overwrite" in error_of("--config job.toml")

    knn("-k 2 --train a.h5 --config job.toml --overwrite")
    assert_nearest("run #1/out.h5", train[300:], query, 2, "manhattan")


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_config_is_read_however_it_was_saved(start, line_end):
    lines = ["# zażółć", "train = [", "'a.h5',", "]", "k = 1", 'output = "ś\t1.h5"', ""]
    Path("job.toml").write_bytes((start + line_end.join(lines)).encode())
    assert knn("--print-output --config job.toml").stdout == "ś\t1.h5\n"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        (b"metrik = 'cosine'", "has the unknown key 'metrik'"),
        (b"config = 'job.toml'", "unknown key 'config'"),
        (b"version = true", "unknown key 'version'"),
        (b"[search]", "expected a setting"),
        (b"train = []", "expected a setting"),
        (b"train = [}", "not TOML"),
        (b"threads = 'many'", "--threads takes a whole number"),
        (b"quiet = 'perhaps'", "quiet takes true or false"),
        (b"overwrite = [false, true]", "takes one value"),
        (b"k = [1, 2]", "takes one value"),
        (b"o = 'b.h5'", "Set each key once"),
        (b"output = 'b.h5'", "set twice"),
        (b"metric = cosine", "put text in quotes"),
        (b"report = 1.10", "Put it in quotes"),
        (rb'train = "C:\data\a.h5"', "paths with /"),
        (rb"train = 'C:\data\a.h5'", "paths with /"),
        (rb'train = "runs\train.h5"', "paths with /"),
        (rb'report = "runs\report.json"', "paths with /"),
        ("# café".encode("latin-1"), "UTF-8"),
    ],
)
def test_mistakes_in_a_config_are_named_with_their_line(setting, named):
    Path("job.toml").write_bytes(b"o = 'a.h5'\r\n\r\n" + setting + b"\r\n")
    message = error_of("--config job.toml")
    assert message.startswith("job.toml") and "line 3" in message and named in message


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_config_from_a_pipe_must_reach_every_rank(tables, ranks):
    command = words(f"{SEARCH} --config /dev/stdin", ranks)
    ended = subprocess.run(
        command, input=b"metric = 'manhattan'", env=ENVIRONMENT, capture_output=True, timeout=120
    )
    if ranks:
        assert ended.returncode == 2 and b"not the same for every rank" in ended.stderr
    else:
        assert_nearest("out.h5", *tables, 5, "manhattan")

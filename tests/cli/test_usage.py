"""Help, version, mistakes on the command line, and --config."""

import re
from pathlib import Path

import pytest
from program import BACKEND, CHECKOUT, SEARCH, assert_nearest, error_of, knn, write_rows


@pytest.mark.parametrize("command", ["", "devices", "inspect", "generate", "verify"])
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


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("metrik = 'cosine'", "job.toml has the unknown key 'metrik'"),
        ("config = 'job.toml'", "unknown key 'config'"),
        ("\n[search]", "job.toml, line 2"),
        ("threads = 'many'", "--threads"),
        ("quiet = 'perhaps'", "quiet"),
    ],
)
def test_mistakes_in_a_config_are_named(tables, setting, named):
    Path("job.toml").write_text(setting)
    assert named in error_of(f"{SEARCH} --config job.toml")

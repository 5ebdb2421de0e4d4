import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.jobs.commands import parse_command
from gpumon.agent.jobs.naming import arguments_of
from gpumon.model.results.arguments import differing_arguments


def differing(*lines):
    return differing_arguments([(line.split()[0], line.split()[1:]) for line in lines])


def test_only_what_differs_between_runs_of_one_script_is_shown():
    runs = ("a.py -n 9 --lr -1 x=1", "a.py -n 9 --lr 2 x=1 --amp", "b.py --lr 3")
    assert differing(*runs) == ["--lr -1", "--lr 2 --amp", ""]


@given(st.lists(st.text(max_size=8), max_size=6))
def test_like_runs_do_not_differ(words):
    assert differing_arguments([("a", words), ("a", words)]) == ["", ""]


@pytest.mark.parametrize(
    "words",
    [
        "--hf-token hunter2",
        "--password=hunter2",
        "--wandb_key hunter2",
        "logger.api_key=hunter2",
        "--db postgres://me:hunter2@db/x",
        "hf_hunter2hunter2hunter2",
    ],
)
def test_secrets_never_leave_the_agent(words):
    kept = arguments_of(parse_command(["python", "a.py", "--max-tokens", "9", *words.split()]))
    assert kept[:2] == ("--max-tokens", "9")
    assert "hunter2" not in " ".join(kept)


def test_a_launcher_s_own_arguments_are_left_out():
    command = parse_command(["python", "/env/bin/torchrun", "--nproc=2", "a.py", "--lr", "1"])
    assert arguments_of(command) == ("--lr", "1")

"""Press Tab in real shells."""

import os
import pty
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest
from samples import write

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], 'eval "$(asbuilt completion bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload compinit; compinit -u -D; eval "$(asbuilt completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "asbuilt completion fish | source"),
}
# What is typed, and the arguments once Tab is pressed.
COMPLETED = {
    "aud": "audit",
    "audit --stri": "audit --strict",
    "audit --format sa": "audit --format sarif",
    "audit -t linux-cuda12.6-openb": "audit -t linux-cuda12.6-openblas",
    "audit -t gravi": "audit -t graviton",
    "target mi300x-mk": "target mi300x-mkl",
    "rules gpu-a": "rules gpu-arch",
    "audit dem": "audit demo.whl",
    "explain --base dem": "explain --base demo.whl",
    "schema con": "schema config",
}


def offered(tmp_path, *words):
    variables = {"_ASBUILT_COMPLETE": "bash_complete", "COMP_WORDS": " ".join(["asbuilt", *words])}
    variables |= {"COMP_CWORD": str(len(words)), **os.environ}
    done = subprocess.run(
        [sys.executable, "-m", "asbuilt"], env=variables, cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [line.partition(",")[2] for line in done.stdout.split()]


def test_only_tokens_that_can_follow_are_offered(tmp_path):
    assert offered(tmp_path, "audit", "-t", "cuda11.8-sm9") == ["cuda11.8-sm90"]
    assert offered(tmp_path, "audit", "-t", "cpu-sm") == []
    assert offered(tmp_path, "audit", "-t", "host-mk") == ["host-mkl"]


def test_a_broken_configuration_does_not_break_completion(tmp_path):
    write(tmp_path / "asbuilt.toml", "[targets")
    assert offered(tmp_path, "audit", "-t", "lin") == ["linux"]


@pytest.mark.parametrize("shell", [pytest.param(name, marks=pytest.mark.needs(name)) for name in SHELLS])
def test_tab_completes(shell, tmp_path):
    write(tmp_path / "demo.whl")
    write(tmp_path / "asbuilt.toml", '[targets]\ngraviton = "linux-aarch64-cpu"')
    # It answers the shell's questions, and otherwise only records its arguments.
    recorder = f'[ -n "$_ASBUILT_COMPLETE" ] || [ "$1" = completion ] && exec "{sys.executable}" -m asbuilt "$@"'
    write(tmp_path / "bin/asbuilt", f'#!/bin/sh\n{recorder}\necho "$*" >> ran\n').chmod(0o755)
    variables = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    (command, setup), ran = SHELLS[shell], write(tmp_path / "ran")
    leader, follower = pty.openpty()
    # A shell edits lines only on its controlling terminal, which is the first that a new session opens.
    start = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(follower), *command]
    process = subprocess.Popen(start, cwd=tmp_path, env=variables, start_new_session=True)
    try:
        for count, keys in enumerate([f"{setup}; asbuilt ready", *(f"asbuilt {typed}\t" for typed in COMPLETED)], 1):
            os.write(leader, f"{keys}\n".encode())
            _wait_for(ran, count, leader)
    finally:
        process.kill()
        process.wait()
        os.close(leader)
        os.close(follower)
    assert ran.read_text().splitlines() == ["ready", *COMPLETED.values()]


def _wait_for(ran: Path, count, terminal):
    screen, deadline = b"", time.monotonic() + 60
    while len(ran.read_text().splitlines()) < count:
        assert time.monotonic() < deadline, screen.decode(errors="replace")
        screen += os.read(terminal, 1 << 16) if select.select([terminal], [], [], 0.05)[0] else b""

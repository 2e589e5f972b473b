"""What holds for every command: repeated options, and being told to stop."""

import os
import signal
import subprocess
import sys

import pytest
import typer

from credo.cli.app import build


def test_no_command_keeps_only_the_last_of_a_repeated_option(cli):
    tried = 0
    for name, command in typer.main.get_command(build([])).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                words = [option.opts[0], "1", option.opts[-1], "2"]
                with pytest.raises(ValueError, match=f"2 times, but credo {name} takes"):
                    command.make_context(name, words)
                tried += 1
    assert tried > 200
    status, out, err = cli("ab", "t.csv", "y", "--by", "variant", "--by=device")
    assert (status, out) == (2, "")
    assert "--by is given 2 times" in err
    assert cli("ab", "1/9", "2/9", "--json", "--json", "--missing", "a", "--missing", "b")[0] == 0


SWALLOWS = """
import sys, time
from credo.cli.process import run_and_exit
from credo.files import replacing

def work():
    import polars
    with replacing("out.csv") as temporary:
        temporary.write_text("half")
        try:
            print("ready", flush=True)
            sys.stdin.read()
        except KeyboardInterrupt:
            pass
        time.sleep(60)

run_and_exit(work)
"""

COMPILES = """
import os, signal, threading
from numba.core import event
from credo.numerics.compiling import loop

class Interrupter(event.Listener):
    sent = False
    def on_start(self, happening):
        if not self.sent:
            self.sent = True
            os.kill(os.getpid(), signal.SIGINT)
    def on_end(self, happening):
        pass

@loop
def twice(x):
    return 2 * x

signal.signal(signal.SIGINT, signal.default_int_handler)
twice(1)
# Numba sends this event just after it has taken LLVM's lock, in the middle of compiling.
event.register("numba:llvm_lock", Interrupter())
try:
    twice(1.5)
except KeyboardInterrupt:
    print("stopped")
(other := threading.Thread(target=lambda: print(twice(1j), twice(1.5)), daemon=True)).start()
other.join(30)
"""

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals.")


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_command_though_swallowed_and_leaves_no_file(tmp_path, number):
    with subprocess.Popen(
        [sys.executable, "-c", SWALLOWS],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert (process.wait(timeout=30), process.stderr.read()) == (-number, b"")
    assert not list(tmp_path.iterdir())


@posix
def test_ctrl_c_while_compiling_stops_the_call_and_spoils_nothing(tmp_path):
    (tmp_path / "compiles.py").write_text(COMPILES)
    ran = subprocess.run([sys.executable, "compiles.py"], cwd=tmp_path, capture_output=True)
    assert (ran.stdout.split(), ran.stderr) == ([b"stopped", b"2j", b"3.0"], b"")

"""Runs programs in a scratch home, on a pipe or on a terminal, and times them."""

import fcntl
import os
import pty
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from typing import Self

HOME = Path(tempfile.mkdtemp(prefix="countersign-benchmark-"))
# A copy, as `cargo install` makes one.
BINARY = shutil.copy(sys.argv[1], str(HOME / "countersign"))
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "HOME": str(HOME),
    "TERM": "xterm-256color",
    "LANG": "C.UTF-8",
    "GIT_AUTHOR_NAME": "A",
    "GIT_COMMITTER_NAME": "A",
    "EMAIL": "a@example.org",
}
PASSPHRASE = "benchmark only"


def get_elapsed_ms(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def run_command(root: Path, *command: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(command, cwd=root, env=ENVIRONMENT, input=stdin, capture_output=True, check=True).stdout


def time_command(root: Path, *command: str, stdin: Path = Path(os.devnull)) -> float:
    """Returns the milliseconds from spawn to exit. The overhead of `subprocess` exceeds some programs' run time."""
    os.chdir(root)
    file_actions = [
        (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
    ]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, ENVIRONMENT, file_actions=file_actions), 0)
    if status:
        raise ChildProcessError(f"{command} ended with {status}")
    return get_elapsed_ms(start)


def measure_peak_megabytes(root: Path, *command: str) -> float:
    """Returns the peak RSS in MB from GNU time, since a direct child would inherit this process's peak."""
    run_command(root, "/usr/bin/time", "-f", "%M", "-o", str(HOME / "peak"), *command)
    return int((HOME / "peak").read_text()) / 1024


class Screen:
    def __init__(self, root: Path, *command: str) -> None:
        self.master_fd, slave_fd = pty.openpty()
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        self.start_time = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], cwd=root, env=ENVIRONMENT, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
        )
        os.close(slave_fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGTERM)
        os.close(self.master_fd)
        self.process.wait()

    def read(self, seconds: float) -> bytes:
        output = os.read(self.master_fd, 1 << 16) if select.select([self.master_fd], [], [], seconds)[0] else b""
        if b"\x1b[c" in output:
            os.write(self.master_fd, b"\x1b[?62c")
        return output

    def wait_for_text(self, text: str, start_time: float) -> float:
        output = b""
        while not output or text.encode() not in output:
            if get_elapsed_ms(start_time) > 60_000:
                raise TimeoutError(text)
            output = output[-200:] + self.read(1)
        return get_elapsed_ms(start_time)

    def press_and_wait(self, keys: str, text: str) -> float:
        start_time = time.perf_counter()
        os.write(self.master_fd, keys.encode())
        return self.wait_for_text(text, start_time)

    def drain_output(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            self.read(remaining_seconds)

    def get_cpu_seconds(self) -> float:
        """Returns the CPU time of the process and of the children that it has waited for."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return sum(map(int, fields[13:17])) / os.sysconf("SC_CLK_TCK")

    def get_resident_megabytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def run_as_reviewer(root: Path, *arguments: str) -> None:
    """Runs a command on a terminal, and answers each passphrase prompt."""
    with Screen(root, BINARY, *arguments) as screen:
        output, answer_count = b"", 0
        try:
            while True:
                output += screen.read(1)
                if output.count(b"passphrase: ") > answer_count:
                    answer_count += 1
                    os.write(screen.master_fd, f"{PASSPHRASE}\n".encode())
        except OSError:
            if screen.process.wait():
                raise ChildProcessError(output.decode()) from None

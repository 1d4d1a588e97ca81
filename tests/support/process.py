"""Runs a pylonwatch command in the background and collects its log."""

import os
import re
import subprocess
import threading
from pathlib import Path

from support.binary import BINARY
from support.polling import wait_until


class BackgroundProcess:
    """The binary with `arguments`. Keyword arguments are added to its environment."""

    def __init__(self, *arguments, **environment):
        command = [BINARY, *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment)
        self.log_lines = []
        self._log_reader = threading.Thread(target=self._read_log)
        self._log_reader.start()

    def _read_log(self):
        for line in self.process.stderr:
            print(line, end="")
            self.log_lines.append(line)

    def search_log(self, pattern):
        """Returns a regular expression match for each log line that contains `pattern`."""
        return [match for line in list(self.log_lines) if (match := re.search(pattern, line))]

    def wait_for_log(self, pattern, count=1):
        """Waits until `count` log lines contain `pattern`, and returns the match in the last of them."""
        wait_until(lambda: len(self.search_log(pattern)) >= count)
        return self.search_log(pattern)[count - 1]

    def count_threads(self):
        return len(os.listdir(f"/proc/{self.process.pid}/task"))

    def count_file_descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def get_resident_mb(self):
        return self._read_memory_mb("VmRSS")

    def get_peak_resident_mb(self):
        return self._read_memory_mb("VmHWM")

    def _read_memory_mb(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        kilobytes = int(re.search(rf"{field}:\s+(\d+)", status)[1])
        return kilobytes / 1024

    def wait(self):
        """Waits for the process to exit and returns its exit code."""
        exit_code = self.process.wait(60)
        self._log_reader.join()
        return exit_code

    def stop(self):
        """Sends SIGTERM and asserts a clean exit."""
        self.process.terminate()
        assert self.wait() == 0

    def close(self):
        """Sends SIGKILL and waits for the exit."""
        self.process.kill()
        self.wait()

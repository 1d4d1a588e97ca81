"""An ext4 file system on a loop device, with fault injection. Requires root."""

import contextlib
import fcntl
import os
import struct
import subprocess
from pathlib import Path

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2
CAN_MOUNT_LOOP_DEVICES = os.geteuid() == 0 and Path("/dev/loop-control").exists()


def _run_command(*command):
    subprocess.run(command, check=True, capture_output=True)


class LoopDisk:
    """Mounted in the working directory. `data_dir` is a path on it for --data-dir."""

    def __init__(self, size_mb=48):
        self.image_path = Path("disk.img").absolute()
        self.mount_point = Path("disk").absolute()
        self.data_dir = self.mount_point / "data"
        self._filler_path = self.mount_point / "filler"
        self.mount_point.mkdir()
        _run_command("mkfs.ext4", "-m0", self.image_path, f"{size_mb}M")
        self._mount()

    def _mount(self):
        # With default options, the kernel writes unsynced data within seconds, which hides a missing fsync.
        _run_command("mount", "-o", "loop,commit=600,noauto_da_alloc", self.image_path, self.mount_point)

    def simulate_power_loss(self):
        """Discards all unsynced writes, and rejects I/O until `remount`."""
        descriptor = os.open(self.mount_point, os.O_RDONLY)
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        os.close(descriptor)

    def remount(self):
        """Unmounts and mounts, which replays the journal as a reboot does."""
        _run_command("umount", self.mount_point)
        self._mount()

    def fill_free_space(self):
        with contextlib.suppress(OSError), open(self._filler_path, "ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))

    def release_free_space(self):
        self._filler_path.unlink()

    def set_writable(self, is_writable):
        mode = "rw" if is_writable else "ro"
        _run_command("mount", "-o", f"remount,{mode}", self.mount_point)

    @contextlib.contextmanager
    def block_writes(self):
        """Makes every write block until the context exits."""
        _run_command("fsfreeze", "--freeze", self.mount_point)
        try:
            yield
        finally:
            _run_command("fsfreeze", "--unfreeze", self.mount_point)

    def close(self):
        _run_command("umount", "--lazy", self.mount_point)

"""A small disk of our own, which a test can fill."""

import errno
import subprocess
from contextlib import contextmanager


def can_mount(folder):
    """It takes root's rights."""
    try:
        with small_disk(folder / "trial", 1):
            return True
    except subprocess.CalledProcessError, FileNotFoundError:
        return False


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    subprocess.run(mount, check=True, capture_output=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Take every free byte, and return the file that holds them."""
    with (filler := folder / "filler").open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    return filler

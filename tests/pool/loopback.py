"""Runs a command in a network namespace that has nothing but loopback: python loopback.py COMMAND...

A Ray head asks cloud metadata addresses who hosts it, so tests and benchmarks start Ray only in there.
"""

import fcntl
import os
import socket
import struct
import sys

_INSIDE = "--inside"
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1  # SIOCSIFFLAGS and IFF_UP.


def require_loopback_only():
    names = [name for _, name in socket.if_nameindex()]
    if names != ["lo"]:
        raise SystemExit(f"refusing to start Ray where these interfaces exist: {', '.join(names)}")


def main(words):
    if words[0] != _INSIDE:
        flags = "-n" if os.geteuid() == 0 else "-rn"
        try:
            os.execvp("unshare", ["unshare", flags, sys.executable, __file__, _INSIDE, *words])
        except OSError as error:
            raise SystemExit(f"unshare cannot be run: {error}") from None
    require_loopback_only()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execvp(words[1], words[1:])


if __name__ == "__main__":
    main(sys.argv[1:])

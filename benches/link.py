"""A slow link between two network namespaces on this machine. It needs root, and iproute2.

Each namespace has a TUN device, and this process holds back each packet for the link's rate and delay. Packets are large, so
that costs little processor time. As a program, it is the remote shell by which `mpirun` enters the second namespace.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

NAMESPACES = ("backburn0", "backburn1")
ADDRESSES = ("10.77.0.1", "10.77.0.2")
DEVICE, MTU = "slow", 65000
TUNSETIFF, IFF_TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
# TCP's buffers must hold all that is under way, as on any machine that is set up for a long link.
SETTINGS = ("tcp_wmem=4096 1048576 33554432", "tcp_rmem=4096 1048576 33554432", "tcp_slow_start_after_idle=0")


def run(command: str, *more: str) -> None:
    subprocess.run([*command.split(), *more], check=True, stdout=subprocess.DEVNULL)


def open_end(namespace: str, address: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", DEVICE.encode(), IFF_TUN_WITHOUT_HEADER))
    run(f"ip link set {DEVICE} netns {namespace}")
    run(f"ip -n {namespace} address add {address}/24 dev {DEVICE}")
    run(f"ip -n {namespace} link set {DEVICE} mtu {MTU} up")
    run(f"ip -n {namespace} link set lo up")
    for setting in SETTINGS:
        run(f"ip netns exec {namespace} sysctl -w", f"net.ipv4.{setting}")
    return descriptor


@contextmanager
def until_closed() -> Iterator[None]:
    """A device cannot be read or written once its namespace is gone."""
    with suppress(OSError):
        yield


@until_closed()
def relay(source: int, sink: int, bits_per_second: float, delay: float) -> None:
    under_way: deque[tuple[float, bytes]] = deque()
    busy_until = 0.0
    while True:
        wait = max(0.0, under_way[0][0] - time.monotonic()) if under_way else None
        if select.select([source], [], [], wait)[0]:
            packet = os.read(source, MTU)
            busy_until = max(busy_until, time.monotonic()) + 8 * len(packet) / bits_per_second
            under_way.append((busy_until + delay, packet))
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(sink, under_way.popleft()[1])


@contextmanager
def link(bits_per_second: float, delay: float) -> Iterator[list[str]]:
    """Gives the start of a command that runs one rank in each namespace. The link lasts as long as this process."""
    try:
        for namespace in NAMESPACES:
            run(f"ip netns add {namespace}")
        ends = [open_end(*end) for end in zip(NAMESPACES, ADDRESSES)]
        for way in (ends, ends[::-1]):
            threading.Thread(target=relay, args=(*way, bits_per_second, delay), daemon=True).start()
        options = {"btl": "self,tcp", "btl_tcp_if_include": DEVICE, "oob_tcp_if_include": DEVICE, "plm_rsh_agent": f"{sys.executable} {__file__}"}
        words = [word for name, value in options.items() for word in ("--mca", name, value)]
        yield ["ip", "netns", "exec", NAMESPACES[0], "mpirun", *words, "--host", ",".join(ADDRESSES)]
    finally:
        for namespace in NAMESPACES:
            subprocess.run(["ip", "netns", "delete", namespace], check=False)


if __name__ == "__main__":
    # Open MPI tells machines apart by their names.
    shell = f"hostname {NAMESPACES[1]}; {' '.join(sys.argv[2:])}"
    os.execvp("ip", ["ip", "netns", "exec", NAMESPACES[1], "unshare", "--uts", "sh", "-c", shell])

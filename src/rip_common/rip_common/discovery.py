"""Who can see a stack's ROS traffic, and which names are taken on this computer."""

import hashlib
import os
import re
import resource
import socket
import time
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rip_common.errors import RipError

# Set to 1 by --network and network:=true.
NETWORK_VARIABLE = "RIP_NETWORK"

_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_ON_LOOPBACK = {
    _PROFILE_VARIABLE: str(Path(__file__).with_name("loopback.xml")),
    "SKIP_DEFAULT_XML_FILE": "1",  # a profile in the working directory would replace ours
}
_BELOW_A_SEGMENT_BYTES = 256 * 1024
_WAYS_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTDDS_ENVIRONMENT_FILE")


def keep_on_this_computer(environment: MutableMapping[str, str]) -> None:
    """Confines DDS unless the network was asked for.

    Sourcing ROS 2 sets the range to SUBNET, so that value alone is no sign of the user's wish.
    """
    environment.pop("ROS_LOCALHOST_ONLY", None)  # it would override the range
    if environment.get(NETWORK_VARIABLE) == "1":
        environment[_RANGE_VARIABLE] = "SUBNET"
        environment.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")  # see without_shared_memory
        if _FAST_DDS_ON_LOOPBACK.items() <= environment.items():
            for variable in _FAST_DDS_ON_LOOPBACK:
                del environment[variable]
        environment.setdefault(_PROFILE_VARIABLE, str(Path(__file__).with_name("network.xml")))
        return
    for variable in _WAYS_OUT:
        environment.pop(variable, None)
    environment.update({_RANGE_VARIABLE: "LOCALHOST", **_FAST_DDS_ON_LOOPBACK})


@contextmanager
def without_shared_memory() -> Iterator[None]:
    """Make a process's first node inside this, and Fast DDS uses UDP alone.

    On meeting a busy new peer, its shared-memory transport sleeps for 333 ms under the lock that
    every publisher needs, and the pole falls. With the LOCALHOST range no setting turns that
    transport off, but it steps aside if it cannot make its segment.
    """
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if os.environ.get(NETWORK_VARIABLE) != "1":
        resource.setrlimit(resource.RLIMIT_FSIZE, (_BELOW_A_SEGMENT_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    # Each attempt leaves a file of one byte. A new one may be another program's, about to grow.
    for stub in Path("/dev/shm").glob("fastrtps_" + "[0-9a-f]" * 16):
        with suppress(OSError):
            if (status := stub.stat()).st_size == 1 and time.time() - status.st_mtime > 60:
                stub.unlink()


def checked_namespace(text: str) -> str:
    """Without the slashes at its ends, so the root is empty."""
    name = text.strip("/")
    if name and not re.fullmatch(r"[A-Za-z]\w{0,60}(/[A-Za-z]\w{0,60}){0,2}", name, re.ASCII):
        raise RipError(f"'{name}' is not a ROS namespace. Use letters, digits and underscores.")
    return name


def claim_name(namespace: str, name: str) -> socket.socket | None:
    """Holds a ROS name for as long as the result lives. None if another process has it.

    ROS allows two nodes of one name, and two policies would then command one servo.
    """
    key = f"{os.environ.get('ROS_DOMAIN_ID') or 0}/{namespace.strip('/')}/{name}"
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0rip-{hashlib.sha256(key.encode()).hexdigest()}")
    except OSError:
        claim.close()
        return None
    return claim

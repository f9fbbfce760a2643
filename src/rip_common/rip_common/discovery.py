"""Who can see a stack's ROS traffic, and which names are taken on this computer."""

import hashlib
import logging
import os
import re
import socket
from collections.abc import MutableMapping
from pathlib import Path

from rip_common.errors import RipError

log = logging.getLogger(__name__)

# Set to 1 by --network and network:=true.
NETWORK_VARIABLE = "RIP_NETWORK"
FAST_DDS = "rmw_fastrtps_cpp"

_MIDDLEWARE_VARIABLE = "RMW_IMPLEMENTATION"
_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_LOOPBACK_PROFILE = {
    _PROFILE_VARIABLE: str(Path(__file__).with_name("loopback.xml")),
    "SKIP_DEFAULT_XML_FILE": "1",  # a profile in the working directory would replace ours
}
_PROFILE_OVERRIDES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "FASTDDS_ENVIRONMENT_FILE",
    "RMW_FASTRTPS_USE_QOS_FROM_XML",  # it lets writers share memory
)


def configure_discovery(environment: MutableMapping[str, str]) -> None:
    """Confines ROS to Fast DDS over loopback UDP, unless the network was asked for.

    Sourcing ROS 2 sets the range to SUBNET, so that value alone is no sign of the user's wish.
    """
    environment.pop("ROS_LOCALHOST_ONLY", None)  # it would override the range
    if environment.get(NETWORK_VARIABLE) == "1":
        environment[_RANGE_VARIABLE] = "SUBNET"
        environment.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")  # see loopback.xml
        if _LOOPBACK_PROFILE.items() <= environment.items():
            for variable in _LOOPBACK_PROFILE:
                del environment[variable]
        environment.setdefault(_PROFILE_VARIABLE, str(Path(__file__).with_name("network.xml")))
        return
    _select_fast_dds(environment)
    for variable in _PROFILE_OVERRIDES:
        environment.pop(variable, None)
    # With any other range, ROS adds transports of its own to the profile's.
    environment.update({_RANGE_VARIABLE: "SYSTEM_DEFAULT", **_LOOPBACK_PROFILE})


def _select_fast_dds(environment: MutableMapping[str, str]) -> None:
    """Cyclone DDS can hold the GIL for 100 ms in a reply, and Zenoh ignores the discovery range."""
    # Not through ament_index_python: the launcher imports this module before there is any ROS.
    installed = {
        entry.name
        for prefix in filter(None, environment.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
        for entry in Path(prefix, "share/ament_index/resource_index/rmw_typesupport").glob("*")
    }
    if installed and FAST_DDS not in installed:
        raise RipError(
            "rip needs Fast DDS, which this ROS 2 lacks. "
            "Run `sudo apt install ros-jazzy-rmw-fastrtps-cpp`."
        )
    if (chosen := environment.get(_MIDDLEWARE_VARIABLE)) and chosen != FAST_DDS:
        log.warning(
            "Using Fast DDS, not %s, to keep the rig on this computer. "
            "Start ROS tools that must reach it with %s=%s.",
            *(chosen, _MIDDLEWARE_VARIABLE, FAST_DDS),
        )
    environment[_MIDDLEWARE_VARIABLE] = FAST_DDS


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


def claim_mock_port(link: Path) -> socket.socket | None:
    """Holds the path of a mock device's port, as `claim_name` does a name."""
    return claim_name("mock-port", str(link.expanduser().absolute()))


def is_mock_port(link: Path) -> bool:
    """Whether mock devices serve it, or did until they ended.

    A live pseudo-terminal that no mock claims may be a bridge to a real rig.
    """
    if (claim := claim_mock_port(link)) is None:
        return True
    claim.close()
    device = link.expanduser().resolve()
    return not (is_hardware(device) or device.exists())


def is_hardware(port: Path | str) -> bool:
    """Whether it leads to a device file other than a pseudo-terminal."""
    path = Path(port).resolve()
    return path.is_relative_to("/dev") and not path.is_relative_to("/dev/pts")

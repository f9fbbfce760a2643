"""The mock or the rig as a backend: a stack of its own, which starts at the first reset."""

import os
import subprocess
import sys
import weakref
from contextlib import closing

from gymnasium.error import ResetNeeded

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.run_options import require_ports, require_set_up
from rip_gym.channel import Channel, Reply, Request
from rip_gym.options import EnvOptions, in_python_terms
from rip_gym.task import NO_EPISODE, StepOutcome

_ENDED = "The control loop's process has ended, and the arm is stopped. reset() starts it again."


class RemoteBackend:
    def __init__(self, options: EnvOptions, rig: Rig) -> None:
        if options.backend == "rig":
            run = options.run_options()
            require_set_up(
                rig,
                options.rig_file,
                assume_reference=options.assume_reference,
                how_to_assume="assume_reference=True",
                how_to_name="rig_file",
            )
            try:
                require_ports(rig.with_ports(run.imu_port, run.motor_port))
            except RipError as error:
                raise in_python_terms(error) from None
        self._options = options
        self._stack: _Stack | None = None

    def reset(self, _: object = None, /) -> StepOutcome:
        if not (self._stack and self._stack.end.alive):
            self._stack = _Stack(self._options)
        return self._stack.ask("reset")

    def step(self, action: float, /) -> StepOutcome:
        if not (self._stack and self._stack.end.alive):
            raise ResetNeeded(NO_EPISODE)
        return self._stack.ask("step", action)

    def close(self) -> None:
        """Returns when torque is off and the ports are free. Raises if a recording is not whole."""
        if self._stack and (error := self._stack.end()):
            raise error


class _Stack:
    """A stack's processes. They end when our end of the channel closes, as it does when we end."""

    def __init__(self, options: EnvOptions) -> None:
        self._channel, theirs = Channel.pair()
        self._number = 0
        with closing(theirs):
            descriptor, text = theirs.fileno(), options.model_dump_json()
            process = subprocess.Popen(
                [sys.executable, "-m", "rip_gym.stack", str(descriptor), text],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,  # Ctrl-C and Ctrl-Z are for the caller
            )
        self.end = weakref.finalize(self, _end, self._channel, process)
        _STACKS.add(self)

    def ask(self, name: str, *arguments: float) -> StepOutcome:
        channel, number = self._channel, self._number + 1
        self._number = number
        try:
            channel.send(Request(name, number, arguments))
            while (reply := channel.receive()) and reply.number not in (number, None):
                pass  # to a request that was interrupted
        except BaseException:  # such as Ctrl-C in a notebook, which this process outlives
            channel.send(Request("close"))
            raise
        if not reply or reply.number is None:
            self.end()
            raise reply.result if reply else RipError(_ENDED)
        if isinstance(reply.result, Exception):
            raise reply.result
        outcome: StepOutcome = reply.result
        return outcome

    def disown(self) -> None:
        self.end.detach()
        self._channel.close()


def _end(channel: Channel, process: subprocess.Popen[bytes]) -> RipError | None:
    with closing(channel):
        channel.send(Request("end"))
        replies: list[Reply] = list(iter(channel.receive, None))
    process.wait()
    return next((reply.result for reply in replies if reply.number is None), None)


def _disown_all() -> None:
    """A forked worker must neither end a stack nor keep it alive."""
    for stack in _STACKS:
        stack.disown()


_STACKS: weakref.WeakSet[_Stack] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)

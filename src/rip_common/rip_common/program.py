"""How the user starts rip, so that a command in a message can be pasted as it is."""

import os
import shlex

# Set by the launcher of a checkout.
PROGRAM_VARIABLE = "RIP_PROGRAM"


def command_line(*words: object) -> str:
    return shlex.join([os.environ.get(PROGRAM_VARIABLE, "rip"), *map(str, words)])

"""The `lspi` command."""

import json
import os
import sys
import warnings
from collections.abc import Sequence

import gymnasium as gym

from lspi.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    from lspi.cli import commands  # Only now, so that --help is instant.

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            result = getattr(commands, f"{arguments.command}_command")(arguments)
    except (
        ValueError,
        TypeError,
        OSError,
        ImportError,
        LookupError,
        ArithmeticError,
        gym.error.Error,
    ) as error:
        print(f"lspi {arguments.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    try:
        print(json.dumps(result.facts, indent=2) if arguments.json else result.text, flush=True)
    except BrokenPipeError:  # The reader has seen enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return result.status

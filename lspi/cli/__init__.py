"""The `lspi` command."""

import io
import json
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

import gymnasium as gym

from lspi.cli.arguments import build_parser


def _with_flags(message: str, arguments: Namespace) -> str:
    """The library's messages name Python's arguments. This adds the command's own for them."""
    names = dict.fromkeys(re.findall(r"\b([a-z_]+)=", message))
    flags = [f"--{name.replace('_', '-')}" for name in names if name in arguments]
    return f"{message} (here: {', '.join(flags)}; see --help)" if flags else message


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log's text may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    from lspi.cli import commands  # Only now, so that --help is instant.

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(
                f"warning: {_with_flags(str(message), arguments)}", file=sys.stderr
            )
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
        print(f"lspi {arguments.command}: {_with_flags(str(error), arguments)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    try:
        print(json.dumps(result.facts, indent=2) if arguments.json else result.text, flush=True)
    except BrokenPipeError:  # The reader has seen enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return result.status

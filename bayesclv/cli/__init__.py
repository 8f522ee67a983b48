"""The `bayesclv` command. Nothing heavy is imported until the arguments have been read."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from bayesclv.cli.arguments import parser
from bayesclv.cli.messages import Messages
from bayesclv.cli.outputs import check_outputs, write_outputs
from bayesclv.cli.terminal import findings_text, show
from bayesclv.notices import recorded

REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # the last two as a shell reports those signals


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    messages = Messages()
    try:
        options = parser().parse_args(arguments)
        with messages.about(options):
            _run(options, messages)
    except SystemExit as stop:  # argparse's way to end --help and bad usage
        return int(stop.code or 0)
    except KeyboardInterrupt:
        messages.fail("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        with suppress(OSError):  # or Python would try the pipe again at exit, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        messages.fail("Standard output was closed before the results were shown. The files were written.")
        return PIPE_CLOSED
    except (ValueError, OSError) as refusal:
        messages.fail(str(refusal))
        return REFUSED
    except MemoryError:
        messages.fail("There is not enough memory. Try fewer --draws or a smaller file.")
        return REFUSED
    return 0


def _imported(name: str) -> ModuleType:
    """The libraries make a million objects that all stay in use, and each search of them for garbage is a pause."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _run(options: Namespace, messages: Messages) -> None:
    check_outputs(options)
    with recorded() as notices:
        result = _imported(f"bayesclv.cli.{options.command}").run(options)
        from bayesclv.report.figures import attempted

        messages.say("Testing the model on data that it has not seen.")
        check, page = attempted(result.check), None
        if options.report:
            from bayesclv.report.page import render

            messages.say("Drawing the report.")
            page = render(result.findings, check, result.evidence(), notices, messages.with_flags)
    written = write_outputs(options, result, page)
    show(f"{findings_text(result.findings, check)}\n{written}", sys.stdout)

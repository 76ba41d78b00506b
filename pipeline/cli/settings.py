"""The options that stand for `compile`'s settings. Each command names those that it takes."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from tosajit.dialects.records import RecordError, split_options

Command = Callable[..., None]


@dataclass(frozen=True)
class _Option:
    type: Any
    flag: Any
    default: Any = None
    parse: Callable[[Any], Any] = lambda value: value


def _parse_shapes(given: list[str] | None) -> dict[str | int, tuple[int, ...]]:
    """A shape with no `INPUT=` is for the input at its own position among them."""
    shapes: dict[str | int, tuple[int, ...]] = {}
    for position, text in enumerate(given or ()):
        name, _, sizes = text.rpartition("=")
        if not re.fullmatch(r"\d+([x,]\d+)*", sizes, re.ASCII):
            raise typer.BadParameter(f"expected INPUT=1x96x96x3 or the like, found {text!r}", param_hint="--shape")
        shapes[int(name) if name.isdecimal() else name or position] = tuple(map(int, re.split("[x,]", sizes)))
    return shapes


def _parse_passes(pipeline: str | None) -> list[str]:
    """Split at the commas that are outside a pass's options and outside a nested pipeline."""
    passes = [""]
    depth = 0
    for piece in re.split("(,)", pipeline or ""):
        depth += sum(map(piece.count, "({")) - sum(map(piece.count, ")}"))
        if piece == "," and not depth:
            passes.append("")
        else:
            passes[-1] += piece
    return [name.strip() for name in passes if name.strip()]


def _parse_schedule(given: list[str] | None) -> dict[str, dict[str, Any]]:
    schedule: dict[str, dict[str, Any]] = {}
    for text in given or ():
        try:
            layer, stated = split_options(text)
        except RecordError as error:
            raise typer.BadParameter(str(error), param_hint="--schedule") from None
        schedule.setdefault(layer, {}).update(stated)
    return schedule


def _parse_state(given: list[str] | None) -> dict[str, str]:
    pairs = (text.partition("=") for text in given or ())
    return {name: output or name for name, _, output in pairs}


def _flag(*names: str, metavar: str | None = None, help: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Compilation", **limits)


_OPTIONS = {
    "input_shapes": _Option(
        list[str] | None,
        _flag("--shape", metavar="INPUT=1x96x96x3", help="Another shape for an input, by name or position."),
        parse=_parse_shapes,
    ),
    "signature": _Option(
        str | None, _flag("--signature", metavar="KEY", help="The signature to use, where there are several.")
    ),
    "threads": _Option(int, _flag("--threads", metavar="N", help="How many threads share each call.", min=1), 1),
    "target": _Option(
        str | None, _flag("--target", metavar="TRIPLE", help="Such as aarch64-linux-gnu. By default, this machine.")
    ),
    "cpu": _Option(
        str | None,
        _flag("--cpu", metavar="CPU", help="Such as cortex-a76. By default the target's oldest, or this machine's."),
    ),
    "rounding": _Option(
        str,
        _flag("--rounding", metavar="reference|micro", help="Give the integers of LiteRT, or of tflite-micro."),
        "reference",
    ),
    "opt_level": _Option(
        int, _flag("--opt-level", "-O", metavar="N", help="0 gives plain loops, not vector kernels.", min=0, max=3), 2
    ),
    "passes": _Option(
        str | None,
        _flag("--passes", "-p", metavar="A,B", help="Ours and MLIR's, in order. `tosajit opt --list` names ours."),
        parse=_parse_passes,
    ),
    "schedule": _Option(
        list[str] | None,
        _flag("--schedule", metavar="LAYER{KEY=VALUE ...}", help="Such as `Convolution2d:2{tile=4,16 fuse=false}`."),
        parse=_parse_schedule,
    ),
    "state": _Option(
        list[str] | None,
        _flag("--state", metavar="INPUT[=OUTPUT]", help="Keep an input in the model, fed by this output."),
        parse=_parse_state,
    ),
    "time_passes": _Option(bool, _flag("--time-passes", help="Print the time of each pass."), False),
    "cache": _Option(bool, _flag("--cache/--no-cache", help="Use the disk cache of compiled models."), True),
}

TUNING = ("opt_level", "passes", "schedule")
TO_RUN = ("input_shapes", "signature", "threads", "rounding", *TUNING, "cache")
FOR_ANY_CPU = ("input_shapes", "signature", "target", "cpu", "rounding", *TUNING)


def takes(*names: str) -> Callable[[Command], Command]:
    """Give a command these options in place of its parameter `settings`, which then gets their parsed values."""
    options = {name: _OPTIONS[name] for name in names}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=Annotated[o.type, o.flag])
        for name, o in options.items()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_settings(**given: Any) -> None:
            settings = {name: option.parse(given.pop(name)) for name, option in options.items()}
            command(settings=settings, **given)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*(parameter for parameter in own if parameter.name != "settings"), *added]
        vars(with_settings)["__signature__"] = inspect.Signature(parameters)
        with_settings.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_settings

    return decorate

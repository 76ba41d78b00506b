"""The keywords that the public functions share, and what a call of one asks for."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypedDict, TypeVar

from tosajit.dialects.options import Options, PassLike
from tosajit.dialects.target import Target

from .host.cpus import resolve_target, runnable
from .host.files import AnyPath
from .options import CustomOps, InputShapes, Schedules, Watch, checked_options, checked_shapes, checked_threads
from .recipe import Recipe
from .runtime import NativeModel
from .sources import Model, read_source
from .state import State, checked_ties

P = ParamSpec("P")
T = TypeVar("T")


class Settings(TypedDict, total=False):
    """`compile` describes them."""

    threads: int
    input_shapes: InputShapes | None
    signature: str | None
    target: str | Target | None
    cpu: str | None
    rounding: str
    opt_level: int
    passes: Iterable[PassLike]
    schedule: Schedules | None
    custom_ops: CustomOps | None
    state: bool | Mapping[str, str] | State | None
    cache: bool
    dump_dir: AnyPath | None
    time_passes: bool


DEFAULTS: Settings = {
    "threads": 1,
    "input_shapes": None,
    "signature": None,
    "target": None,
    "cpu": None,
    "rounding": "reference",
    "opt_level": 2,
    "passes": (),
    "schedule": None,
    "custom_ops": None,
    "state": None,
    "cache": True,
    "dump_dir": None,
    "time_passes": False,
}


def takes_settings(*, without: Collection[str] = ()) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Show a function's `**settings` by name in its signature, give it all of them, and refuse any other keyword."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        *own, _ = inspect.signature(function).parameters.values()
        names = [parameter.name for parameter in own]
        defaults: dict[str, Any] = {name: value for name, value in DEFAULTS.items() if name not in names}
        taken = [name for name in defaults if name not in without]

        @wraps(function)
        def with_defaults(*positional: P.args, **keywords: P.kwargs) -> T:
            refuse_unknown(function.__name__, keywords.keys() - {*names, *taken})
            keywords.update(defaults | keywords)
            return function(*positional, **keywords)

        added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name]) for name in taken]
        vars(with_defaults)["__signature__"] = inspect.signature(function).replace(parameters=own + added)
        return with_defaults

    return decorate


def refuse_unknown(function: str, keywords: Collection[str]) -> None:
    if keywords:
        raise TypeError(f"{function}() got an unexpected keyword argument '{min(keywords)}'")


def options_of(settings: Settings, **internal: Any) -> Options:
    return checked_options(
        resolve_target(settings["target"], settings["cpu"]),
        settings["opt_level"],
        settings["signature"],
        threaded=checked_threads(settings["threads"]) > 1,
        passes=settings["passes"],
        schedule=settings["schedule"],
        custom_ops=settings["custom_ops"],
        rounding=settings["rounding"],
        state=checked_ties(settings["state"]),
        **internal,
    )


def watch_of(settings: Settings) -> Watch:
    return Watch(settings["dump_dir"], time_passes=settings["time_passes"])


@dataclass(frozen=True)
class Request:
    """A model with its settings, checked."""

    recipe: Recipe
    threads: int
    watch: Watch
    shared: State | None = None

    @classmethod
    def of(cls, model: Model, settings: Settings, **internal: Any) -> "Request":
        """`internal` has the fields of `Options` that users do not set."""
        settings = DEFAULTS | settings
        options = options_of(settings, **internal)
        recipe = Recipe(read_source(model), checked_shapes(settings["input_shapes"]), options, settings["cache"])
        shared = settings["state"] if isinstance(settings["state"], State) else None
        return cls(recipe, checked_threads(settings["threads"]), watch_of(settings), shared)

    @classmethod
    def to_run(cls, model: Model, settings: Settings, **internal: Any) -> "Request":
        """The target must be one whose code this machine can run."""
        target = runnable(resolve_target(settings.get("target"), settings.get("cpu")))
        return cls.of(model, settings | {"target": target, "cpu": None}, **internal)

    def compiled(self) -> NativeModel:
        return NativeModel(self.recipe.program(self.watch), self.threads, self.recipe, self.shared)

"""A list and a dictionary that belong to a graph. Changing one is an edit, so `graph.outputs.append(x)` works."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, TypeVar

from tosajit.dialects.errors import InputError

T = TypeVar("T")


class LiveList(MutableSequence[T]):
    def __init__(self, get: Callable[[], list[T]], put: Callable[[list[Any]], None]) -> None:
        self._get = get
        self._put = put

    def _change(self, method: Callable[..., None], *arguments: Any) -> None:
        method(items := self._get(), *arguments)
        self._put(items)

    def __getitem__(self, index: Any) -> Any:
        return self._get()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._change(list.__setitem__, index, value)

    def __delitem__(self, index: Any) -> None:
        self._change(list.__delitem__, index)

    def insert(self, index: int, value: Any) -> None:
        self._change(list.insert, index, value)

    def extend(self, values: Iterable[Any]) -> None:
        self._change(list.extend, values)

    def reverse(self) -> None:
        self._change(list.reverse)

    def __iter__(self) -> Iterator[T]:
        return iter(self._get())

    def __len__(self) -> int:
        return len(self._get())

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | LiveList) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self._get())


class LiveOptions(MutableMapping[str, Any]):
    def __init__(self, get: Callable[[], dict[str, Any]], put: Callable[[Mapping[str, Any]], None]) -> None:
        self._get = get
        self._put = put

    def __getitem__(self, name: str) -> Any:
        return self._get()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._put({name: value})

    def __delitem__(self, name: str) -> None:
        raise InputError(f"a node has all of its operator's options: give {name!r} another value")

    def update(self, other: Any = (), /, **options: Any) -> None:
        """As one edit."""
        self._put(dict(other, **options))

    def __iter__(self) -> Iterator[str]:
        return iter(self._get())

    def __len__(self) -> int:
        return len(self._get())

    def __repr__(self) -> str:
        return repr(self._get())

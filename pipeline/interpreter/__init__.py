"""LiteRT's `Interpreter`, on compiled code. docs/reference.md lists where the two differ."""

from .interpreter import Interpreter, OpResolverType, load_delegate

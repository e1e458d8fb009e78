"""Left to itself, click keeps the last value of an option that is given twice, and says nothing."""

from collections.abc import Sequence
from copy import copy

import click

from kneekit.cli.console import say

_SETTING = "KEY=VALUE"
_NUMBERS = (click.types.IntParamType, click.types.FloatParamType)


def check_repeated_options(command: click.Command, arguments: Sequence[str], parent: click.Context) -> None:
    """Let no value be dropped in silence, in this command or in the subcommand that the arguments name.

    Two files or names for an option that takes one are refused, since both may be meant. A later number or setting
    replaces an earlier one, as scripts expect, and that is said.
    """
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option) and not parameter.count]
    collector = click.Command(command.name, params=[_collecting(each) for each in command.params])
    context.allow_interspersed_args = command.allow_interspersed_args
    given, rest, _ = collector.make_parser(context).parse_args(list(arguments))
    for option in options:
        found = given.get(option.name or "")
        values = list(dict.fromkeys(found)) if isinstance(found, list) else []
        name = " or ".join([max(option.opts, key=len), *option.secondary_opts])
        if option.metavar == _SETTING:
            keys = [value.partition("=")[0].strip() for value in values]
            for key in dict.fromkeys(key for key in keys if keys.count(key) > 1):
                say(f"{name} gives {key} more than once, and only the last value is used.")
        elif len(values) > 1 and not option.multiple:
            if not isinstance(option.type, _NUMBERS):
                raise click.UsageError(f"{name} is given more than once, but takes one value. Keep one.", context)
            say(f"{name} is given more than once, and only the last value is used.")
    if isinstance(command, click.Group) and rest:
        subcommand = command.get_command(context, rest[0])
        if subcommand is not None:
            check_repeated_options(subcommand, rest[1:], context)


def _collecting(parameter: click.Parameter) -> click.Parameter:
    """The parameter as one that keeps every value that it is given."""
    twin = copy(parameter)
    twin.multiple = isinstance(parameter, click.Option)
    return twin

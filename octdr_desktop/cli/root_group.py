"""Argument handling that applies to every command."""

from typing import Any

from typer.core import TyperGroup, TyperOption


class RootGroup(TyperGroup):
    """Passes a leading `--library` on to the command, and omits `<bool>` from the help of flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        command_names: list[str] = []
        library_arguments: list[str] = []
        while args and isinstance(command, TyperGroup):
            if args[0] in command.commands:
                command = command.commands[args[0]]
                command_names, args = [*command_names, args[0]], args[1:]
            elif args[0].partition("=")[0] == "--library":
                length = 1 if "=" in args[0] else 2
                library_arguments, args = library_arguments + args[:length], args[length:]
            else:
                break
        for parameter in command.get_params(ctx):
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        # If no command was found, `args` goes first, so that an unknown command is the reported error.
        args = args + library_arguments if isinstance(command, TyperGroup) else library_arguments + args
        return super().parse_args(ctx, command_names + args)

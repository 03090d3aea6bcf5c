"""`--config FILE.toml`: its keys become the defaults of the flags, so flags win."""

import tomllib
from pathlib import Path
from typing import Any

import click

from ..errors import InputError, quoted, suggestion


def read_config(ctx: click.Context, _: click.Parameter, path: str | None) -> str | None:
    if path is None:
        return None
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    options = {
        option.opts[0].removeprefix("--").replace("-", "_"): option
        for option in ctx.command.params
        if isinstance(option, click.Option) and option.name != "config"
    }
    defaults = {}
    for key, value in table.items():
        if (option := options.get(key.replace("-", "_"))) is None:
            raise InputError(f"{path}: unknown key {quoted(key)}.{suggestion(key, options)}")
        try:
            defaults[str(option.name)] = option.type_cast_value(ctx, _as_typed(value, option))
        except click.BadParameter as error:
            raise InputError(f"{path}: bad value for {quoted(key)}: {error.message}") from None
    ctx.default_map = defaults
    return path


def _as_typed(value: Any, option: click.Option) -> Any:
    """As text, a value meets the checks of its flag: 2.5 epochs are refused, not rounded."""
    if isinstance(value, dict) and option.name == "reference":
        return [f"{column}={level}" for column, level in value.items()]
    if option.multiple:
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    return value if isinstance(value, dict) and option.name == "class_weight" else str(value)

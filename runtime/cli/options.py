"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgepose.errors import EdgeposeError
from edgepose.models.provider import Precision, Provider

ConfigArgument = Annotated[Path, Argument(help="The service's TOML file.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
ModelOption = Annotated[Path | None, Option(help="A model folder, in place of the shipped weights.")]
PrecisionOption = Annotated[
    Precision | None, Option(case_sensitive=False, help="By default, int8 on a CPU, else fp32.")
]
ProviderOption = Annotated[Provider, Option(case_sensitive=False, help="Where the network runs.")]
SecretKeyOption = Annotated[Path | None, Option(help="For CURVE: this client's .key_secret file.")]
ServerKeyOption = Annotated[Path | None, Option(help="For CURVE: the service's .key file.")]


def refuse_to_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    if any(path.resolve() == out.resolve() for path in inputs):
        raise EdgeposeError(f"{out}: this command already uses that file; write to another one")

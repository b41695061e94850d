"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys

import typer

from edgepose.errors import EdgeposeError
from edgepose.runtime.tools.cli import (
    bench,
    cabin,
    calibrate,
    campaign,
    configure,
    demo,
    doctor,
    evaluate,
    fit_decision,
    inspect,
    keys,
    listen,
    localize,
    map_build,
    map_export,
    map_merge,
    models_fetch,
    pair,
    prepare,
    reloc,
    replay,
    run,
    train,
    validate,
)

app = typer.Typer(help="Work out where a camera is.", no_args_is_help=True, add_completion=False, rich_markup_mode=None)
map_app = typer.Typer(help="Make, merge and export LiDAR maps.", no_args_is_help=True)
cabin_app = typer.Typer(help="Locate an in-cabin camera against a reference view.", no_args_is_help=True)
keyframes_app = typer.Typer(help="Make keyframe databases.", no_args_is_help=True)
models_app = typer.Typer(help="Prepare networks.", no_args_is_help=True)

app.command()(demo.demo)
app.add_typer(map_app, name="map")
map_app.command()(map_build.build)
map_app.command()(map_merge.merge)
map_app.command()(map_export.export)
app.command()(localize.localize)
app.command()(calibrate.calibrate)
app.add_typer(cabin_app, name="cabin")
cabin_app.command()(cabin.enroll)
cabin_app.command()(cabin.locate)
app.add_typer(keyframes_app, name="keyframes")
keyframes_app.command()(reloc.build)
app.command()(reloc.relocalize)
app.command()(pair.pair)
app.command()(inspect.inspect)
app.command("eval")(evaluate.evaluate)
app.command()(validate.validate)
app.command()(campaign.campaign)
app.command()(bench.bench)
app.command()(configure.configure)
app.command()(run.run)
app.command()(replay.replay)
app.command()(listen.listen)
app.command()(keys.keys)
app.command()(prepare.prepare)
app.command()(doctor.doctor)
app.add_typer(models_app, name="models")
models_app.command()(models_fetch.fetch)
app.command()(train.train)
app.command()(fit_decision.fit_decision)


def main() -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # Our own message names the file and the cause.
    try:
        app(prog_name="edgepose")
    except EdgeposeError as error:
        sys.exit(f"edgepose: {error}")

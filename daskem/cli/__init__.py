"""The `daskem` command. Each subcommand imports what it needs when it runs, so that help comes at once."""

import atexit
import gc

from daskem.cli import flashover, inspecting, plot, responding, running
from daskem.cli.common import main, new_app

app = new_app(help="Lightning fields over cities, by FDTD on Dask.", no_args_is_help=True)
for command in (inspecting.init, running.plan, running.run, running.resume, running.sweep, inspecting.info):
    app.command()(command)
app.command()(responding.response)
app.command()(running.strike_map)
app.command("plot")(plot.command)
app.command()(inspecting.earthing_map)
app.command()(flashover.flashover_rate)
app.command()(inspecting.export)
app.command()(inspecting.schema)
app.callback()(inspecting.version_option)


def daskem() -> None:
    # Imports make many lasting objects, which the collector would scan often, and once more at exit.
    gc.set_threshold(20_000, 100)
    atexit.register(gc.freeze)
    main(app)

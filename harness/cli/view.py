"""`harness view`."""

import signal

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Read a run's cases, calls and failures in a browser.

    It prints an address on this machine, at a free port or at port=N, and runs until Ctrl-C.

    \b
    Example:
      harness view out=runs/os_breast
    """
    from harness.cli.output.console import err, out
    from harness.inputs.settings import validate
    from harness.pipeline.locate import locate, trusted_registry
    from harness.viewer.server import ViewChoice, serve

    own, words = take_keys(words, *ViewChoice.model_fields)
    choice = validate(ViewChoice, own, "")
    folder = locate(parse_settings(words), trusted_registry)

    def announce(address: str) -> None:
        if callable(signal.getsignal(signal.SIGINT)):  # from here on, Ctrl-C is the ordinary end
            signal.signal(signal.SIGINT, signal.default_int_handler)
        out.print(f"Viewing {folder.path} at {address}")
        err.print("The address opens patient data, so keep it to yourself. Ctrl-C stops the viewer.", style="dim")

    serve(folder, choice.port, announce)

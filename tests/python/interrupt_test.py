"""Ctrl-C while a dataset is being listed."""

import signal
import socket
import subprocess

import pytest
from support import script


@pytest.mark.parametrize("debug", [False, True])
def test_ctrl_c_ends_a_listing_that_would_never_end(debug):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        text = f"""
            signal.signal(signal.SIGINT, signal.default_int_handler)
            url = "http://127.0.0.1:{server.getsockname()[1]}/rows.csv"
            def define():
                return fn.readers.manifest(paths=[url], columns=["row"], types=["int"])
            len(hr.pipeline(define, debug={debug})())"""
        with subprocess.Popen(script(text), stderr=subprocess.PIPE, text=True) as process:
            try:
                with server.accept()[0]:
                    process.send_signal(signal.SIGINT)
                    errors = process.communicate(timeout=60)[1]
            finally:
                process.kill()
    assert "\nKeyboardInterrupt\n" in errors and process.returncode == -signal.SIGINT

"""The `view` executable, with no stack and no browser."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from rip_common.errors import RipError
from rip_telemetry.view.listener import DEFAULT_PORT, listen, wanted_port

SOCKET_PATH = "/_nicegui_ws/socket.io/?EIO=4&transport="
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "cm90YXJ5IHBlbmR1bHVtIQ==",
}

pytestmark = pytest.mark.realtime


class View(psutil.Popen):
    def request(self, path="/", method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as browser:
            browser.request(method, path, headers=headers)
            return browser.getresponse()

    def handshake(self, **headers):
        return self.request(SOCKET_PATH + "websocket", **UPGRADE, **headers).status


@contextmanager
def running_view(*parameters):
    namespace = f"/view_{uuid.uuid4().hex}"
    command = [sys.executable, "-m", "rip_telemetry.view.listener", "--ros-args", "-p", "port:=0"]
    command += ["-r", f"__ns:={namespace}", *parameters]
    with View(command, stderr=subprocess.PIPE, text=True) as view:
        try:
            address, _, port = view.stderr.readline().rpartition(":")
            assert address == "Live page: http://127.0.0.1"
            view.port = int(port)
            yield view
        finally:
            if view.poll() is None:
                view.terminate()


@pytest.fixture(scope="module")
def view():
    with running_view() as view:
        yield view


def test_unwatched_it_has_one_socket_on_loopback_and_no_ros(view):
    assert [connection.laddr for connection in view.net_connections()] == [("127.0.0.1", view.port)]
    assert not view.children()
    libraries = Path(f"/proc/{view.pid}/maps").read_text()
    assert "rclpy" not in libraries
    assert "numpy" not in libraries


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_its_own_page_may_connect(view, name):
    host = f"{name}:{view.port}"
    assert view.request(Host=host).status == 200
    assert view.handshake(Host=host, Origin=f"http://{host}") == 101


@pytest.mark.parametrize(
    "origin", ["http://site.example", "http://127.0.0.1:1", "http://127.0.0.1", "null", ""]
)
def test_another_site_may_not(view, origin):
    assert view.handshake(Origin=origin) == 403
    assert view.request(SOCKET_PATH + "polling", Origin=origin).status == 403
    assert view.request(SOCKET_PATH + "polling", "POST", Origin=origin).status == 403
    assert view.request("/request", "POST", Origin=origin).status == 403


@pytest.mark.parametrize("name", ["site.example", "127.0.0.1.site.example", "notlocalhost"])
def test_a_site_that_points_its_name_at_loopback_may_not(view, name):
    host = f"{name}:{view.port}"
    assert view.request(Host=host).status == 403
    assert view.handshake(Host=host, Origin=f"http://{host}") == 403


def test_the_page_may_not_be_framed(view):
    headers = view.request().headers
    assert headers["X-Frame-Options"] == "DENY"
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_the_server_is_niced_and_leaves_after_the_last_browser(view):
    view.request()
    (server,) = view.children(recursive=True)
    assert server.nice() > os.nice(0) or server.nice() == 19
    server.wait(60)
    assert view.poll() is None


def test_a_server_that_cannot_start_says_why():
    with running_view("-p", "any_namespace:=3") as view:
        assert view.request().status == 503
        assert "any_namespace" in view.stderr.readline()


def test_a_dead_server_is_started_again_and_none_outlives_the_process():
    with running_view() as view:
        assert view.request().status == 200
        (server,) = view.children()
        server.kill()
        server.wait(60)
        with socket.create_connection(("127.0.0.1", view.port)):
            assert view.request().status == 200
            view.kill()
            assert view.communicate(timeout=30)[1] == ""  # the server holds the pipe until it ends


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_quietly_even_while_the_server_starts(number):
    with running_view() as view, socket.create_connection(("127.0.0.1", view.port)):
        while not any("rip_telemetry.view" in child.cmdline() for child in view.children()):
            time.sleep(0.01)
        view.send_signal(number)
        assert view.communicate(timeout=30)[1] == ""
        assert view.returncode == 0


def test_a_busy_port_moves_to_a_later_one():
    with listen(0) as busy, listen(busy.getsockname()[1]) as listener:
        assert listener.getsockname()[1] > busy.getsockname()[1]


def test_the_port_comes_from_the_command_line_or_a_parameter_file(tmp_path):
    assert wanted_port(["--ros-args", "-p", "use_mock_hardware:=true"]) == DEFAULT_PORT
    assert wanted_port(["--ros-args", "-p", "port:=9001", "-p", "imu_port:=7"]) == 9001
    path = tmp_path / "parameters.yaml"
    path.write_text("/**/view:\n  ros__parameters:\n    port: 9002\n")
    remap = f"__ns:=/view_{uuid.uuid4().hex}"
    assert wanted_port(["--ros-args", "--params-file", str(path), "-r", remap]) == 9002


@pytest.mark.parametrize("text", ["", "-1", "65536", "80.5", "http"])
def test_a_bad_port_is_refused_in_words(text):
    with pytest.raises(RipError, match="Give 0 to 65535"):
        wanted_port(["--ros-args", "-p", f"port:={text}"])

import json
import os
import subprocess
import sys

import httpx
import polars as pl
import pytest

from clicklift.config import Config
from clicklift.data.fields import HIT, WEIGHT, Fields
from clicklift.monitoring.logs import check_log
from clicklift.storage import Workspace
from commands import cli
from logs import write_log
from markup import HOSTILE, Page
from monitored import hour
from servers import eventually
from stores import program

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def check(folder, hours):
    """A log whose last hour has drifted, and one of whose sites is named like an attack."""
    rows = pl.concat(hour(number, 3000, 0.7 if number >= 2 else 1) for number in range(hours))
    rows = rows.rename({HIT: "hit_id", WEIGHT: "impressions"}).with_columns(
        pl.col("site").replace("s0", HOSTILE)
    )
    log = write_log(folder / f"log{hours}", rows, Fields(context_categorical=("site",)))
    return check_log(log, HOSTILE, str(hours), Workspace(folder / "workspace"), Config(), str(hours), None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dashboard")


@pytest.fixture(scope="module")
def url(folder):
    check(folder, 3)
    command = [sys.executable, "-m", "clicklift", "dashboard", "--port", "0", "--json"]
    with subprocess.Popen([*command, "--workspace", folder / "workspace"], stdout=subprocess.PIPE) as server:
        try:
            yield httpx.URL(json.loads(b"".join(server.stdout.readline() for _ in range(3)))["url"])
        finally:
            server.terminate()
        assert (server.wait(30), server.stdout.read()) == (0, b"")
    assert not os.listdir(folder / "workspace" / "scratch")  # noqa: PTH208


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url.copy_with(path="/"), trust_env=False, timeout=60) as client:
        yield client


def test_a_browser_shows_the_panels_and_users_text_as_text_and_asks_no_other_host(url):
    from playwright.sync_api import sync_playwright

    chromium, asked = program("chromium", "apt-get install chromium"), []

    def only_ours(route):
        asked.append(httpx.URL(route.request.url))
        route.continue_() if asked[-1].netloc == url.netloc else route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=_QUIET).new_page()
        page.set_default_timeout(60_000)
        page.route("**/*", only_ours)
        page.goto(str(url))
        for text in ("Alert: calibration has shifted", "Calibration by site", "upper limit", "observed CTR"):
            page.get_by_text(text).first.wait_for()
        page.locator(".MuiChartsLegend-root").get_by_text(HOSTILE).wait_for()
        page.goto(f"{url}/reports")
        page.get_by_role("link", name="View").first.click()
        page.get_by_role("rowheader", name=f"site = '{HOSTILE}'").wait_for()
        page.get_by_role("tab", name="Tests").click()
        page.get_by_text(f"site = '{HOSTILE}': calibration stays at its baseline").wait_for()
    assert {each.netloc for each in asked} == {url.netloc}
    assert not [each for each in asked if each.path.endswith(("x.png", "y.png"))]


def test_it_is_read_only_and_answers_to_this_machines_names_alone(client, url):
    assert url.host == "127.0.0.1"
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    assert client.delete(f"/api{url.path}").status_code == 403
    assert client.get("/api/projects", headers={"host": "rebound.example"}).status_code == 400


def test_new_windows_appear_and_a_download_keeps_text_as_text(client, url, folder):
    check(folder, 4)
    eventually(lambda: len(client.get(f"/api{url.path}/snapshots").json()) == 4)
    newest = client.get(f"/api{url.path}/snapshots").json()[0]["id"]
    assert Page(client.get(f"/api{url.path}/{newest}/download").text).addresses == ["data:,"]


def test_without_verdicts_it_says_what_to_run(tmp_path):
    assert "clicklift monitor" in cli("dashboard", "--port", 0, "--workspace", tmp_path, status=2)["error"]

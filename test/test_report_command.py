"""`rip report`: its figures, the replay, and the page in a real browser."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from policy_samples import DATA, RSL_RL, linear, save_bare
from recorded_runs import push, record_run
from rip_bringup.assets import SHIPPED_POLICY
from rip_cli.main import build_parser
from rip_common.errors import RipError
from rip_common.signals import State
from rip_common.tick import tick_dtype
from rip_lab.page import MAX_POINTS
from rip_lab.recording import Recording, read_recording, spreadsheet
from rip_lab.report.analysis import Analysis
from rip_lab.report.plots import motion_plots
from rip_sim.faults import parse_schedule
from rip_telemetry.recording import Diagnostic, RunInfo, write_recording
from rip_telemetry.statistics import Summary

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</script><img src=x onerror=alert(1)><b>{{ 7 * 7 }}"


@pytest.fixture
def rip_report(capsys):
    def run(*words):
        arguments = build_parser()[0].parse_args(["report", *map(str, words), "--json"])
        assert arguments.run(arguments) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """Lost frames, a moving target, a fall and a second take-over."""
    return record_run(
        tmp_path_factory.mktemp("runs") / "eventful",
        SHIPPED_POLICY,
        7,
        rig_yaml=f"name: '{MARKUP}'\nnotes: '{MARKUP}'\n",
        faults=tuple(parse_schedule("imu-loss@0:9,pole-knocked@2")),
        events=[
            (0.6, lambda _, loop: loop.controller.move_arm_to(1.0)),
            (1, push),
            (3, lambda world, _: world.reset()),
        ],
    )


def balancing_ticks(count):
    ticks = np.zeros(count, tick_dtype(0))
    ticks["index"], ticks["time_s"] = np.arange(count), 0.002 * np.arange(count)
    ticks["steps"], ticks["state"] = 1, State.BALANCING
    return ticks


def saved(directory, ticks, info=None):
    write_recording(directory, ticks, [], info or RunInfo())
    return directory


def test_the_figures_of_known_signals(rip_report, tmp_path):
    ticks = balancing_ticks(1001)
    ticks["pole_rad"] = 0.01 * np.sin(2 * np.pi * ticks["time_s"])
    ticks["arm_rate_rad_s"], ticks["latency_s"] = -2, np.linspace(0, 0.001, 1001)
    ticks["action"] = np.where(ticks["index"] // 10 % 2, 0.1, -0.1)
    expected = {
        "ticks": 1001,
        "duration_s": 2,
        "rate_hz": 500,
        "tilt_rms_rad": 0.01 / 2**0.5,
        "arm_speed_rms_rad_s": 2,
        "action_rms": 0.1,
        "action_roughness": 0.2 / 10**0.5,
        "sign_flips_per_s": 50,
        "latency_p99_s": 0.00099,
    }
    figures = rip_report(saved(tmp_path, ticks))
    assert {key: figures[key] for key in expected} == pytest.approx(expected, rel=0.001)


def test_the_reward_is_the_training_environment_s(rip_report, tmp_path):
    with (DATA / "training_step.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["case"] == "no_delay"]
    ticks = balancing_ticks(len(rows) + 1)
    ticks["action"][:-1] = [row["action"] for row in rows]
    ticks["pole_rad"][1:] = [row["next_pole_angle"] for row in rows]
    ticks["pole_rate_rad_s"][1:] = [row["next_pole_rate"] for row in rows]
    expected = np.mean([float(row["reward"]) for row in rows])
    assert rip_report(saved(tmp_path, ticks))["reward_per_step"] == pytest.approx(expected)


def test_the_policy_that_ran_reproduces_every_action(rip_report, eventful):
    figures = rip_report(eventful, "--policy", SHIPPED_POLICY)
    states = read_recording(eventful).ticks["state"]
    assert (figures["falls"], states[-1]) == (1, State.BALANCING)
    assert figures["replay"]["same_policy"]
    assert figures["replay"]["compared_ticks"] == np.count_nonzero(states == State.BALANCING)
    assert figures["replay"]["max_difference"] == 0


def test_it_does_so_from_the_middle_of_an_episode_and_after_a_gap(rip_report, eventful, tmp_path):
    whole = read_recording(eventful)
    clip = saved(tmp_path, np.delete(whole.ticks[480:1000], np.s_[200:220]), whole.info)
    figures = rip_report(clip, "--policy", SHIPPED_POLICY)
    assert figures["unrecorded_ticks"] == 20
    assert "incomplete" in [finding["kind"] for finding in figures["findings"]]
    assert figures["replay"]["compared_ticks"] > 250
    assert figures["replay"]["max_difference"] < 1e-5


def test_a_recurrent_policy_and_the_contract_in_force_are_replayed(rip_report, tmp_path):
    policy = DATA / "exporters" / "rsl_rl_lstm.onnx"
    run = record_run(tmp_path, policy, 1, contract=["arm_sign=-1", "rate_hz=250"])
    replay = rip_report(run, "--policy", policy)["replay"]
    assert (replay["compared_ticks"] > 20, replay["max_difference"]) == (True, 0)
    with pytest.raises(RipError, match=r"the policy in .* at 250 Hz"):
        rip_report(run, "--policy", RSL_RL)


def test_another_policy_gives_its_own_actions(rip_report, eventful, tmp_path):
    policy = save_bare(linear({0: 2.0}), tmp_path / "tilt_only.onnx")
    ticks = read_recording(eventful).ticks
    differences = (2 * np.sin(ticks["pole_rad"]) - ticks["action"])[
        ticks["state"] == State.BALANCING
    ]
    replay = rip_report(eventful, "--policy", policy)["replay"]
    assert not replay["same_policy"]
    assert replay["rms_difference"] == pytest.approx(np.sqrt(np.mean(differences**2)), rel=1e-4)


@pytest.mark.parametrize("count", [1, 2, 100])
def test_a_very_short_recording_still_gets_a_page(rip_report, tmp_path, count):
    run, page = saved(tmp_path, balancing_ticks(count)), tmp_path / "report.html"
    assert rip_report(run, "--out", page, "--policy", RSL_RL)["ticks"] == count
    assert "Findings" in page.read_text()


def test_a_cut_recording_is_reported_as_far_as_it_goes(rip_report, tmp_path):
    (file,) = saved(tmp_path, balancing_ticks(30_000)).glob("*.mcap")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    figures = rip_report(tmp_path)
    assert 0 < figures["ticks"] < 30_000
    assert [finding["kind"] for finding in figures["findings"]] == ["incomplete"]


def test_a_rig_file_of_a_later_version_does_not_stop_the_report(rip_report, tmp_path):
    figures = rip_report(saved(tmp_path, balancing_ticks(100), RunInfo(rig_yaml="version: 2")))
    assert "reference rig" in figures["findings"][0]["evidence"]


def test_the_page_never_replaces_the_recording(rip_report, eventful):
    with pytest.raises(RipError, match=r"would overwrite .*mcap"):
        rip_report(eventful, "--out", next(eventful.glob("*.mcap")))


@pytest.mark.parametrize("name", ["ticks.xlsx", "ticks"])
def test_a_file_of_an_unknown_kind_is_refused(rip_report, eventful, tmp_path, name):
    with pytest.raises(RipError, match=r"End it in \.html or \.csv"):
        rip_report(eventful, "--out", tmp_path / name)
    with pytest.raises(RipError, match="holds one recording"):
        rip_report(eventful, eventful, "--out", tmp_path / "ticks.csv")
    assert list(tmp_path.iterdir()) == []


def test_a_csv_file_has_every_tick_as_it_was_recorded(rip_report, eventful, tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "_ROWS_AT_ONCE", 1000)
    rip_report(eventful, "--out", tmp_path / "ticks.CSV")
    with (tmp_path / "ticks.CSV").open(newline="") as file:
        rows = list(csv.DictReader(file))
    ticks = read_recording(eventful).ticks

    def column(name, kind=float):
        return np.array([kind(row[name]) for row in rows])

    assert column("time_s") == pytest.approx(ticks["time_s"] - ticks["time_s"][0], abs=1e-9)
    assert rows[0]["time_s"] == rows[0]["device_time_s"] == "0.0"
    assert {"waiting", "balancing"} <= {row["state"] for row in rows}
    assert [row["state"] for row in rows] == [State(each).label for each in ticks["state"]]
    assert np.array_equal(column("pole_rad"), ticks["pole_rad"])
    assert np.array_equal(column("goal_velocity_counts", int), ticks["goal_velocity"])
    assert np.array_equal(column("observation_27", np.float32), ticks["observation"][:, 27])


def test_the_terminal_s_summary_has_the_same_figures(rip_report, eventful):
    summary, figures = Summary(), rip_report(eventful)
    for batch in np.array_split(read_recording(eventful).ticks, 100):
        summary.add(batch)
    expected = {
        "balanced_s": figures["balancing_s"],
        "missed_ticks": figures["missed_ticks"],
        "rate_hz": figures["rate_hz"],
        "tilt_rms_deg": np.degrees(figures["tilt_rms_rad"]),
    }
    assert {key: summary.figures()[key] for key in expected} == pytest.approx(expected, abs=0.001)


def test_no_line_crosses_a_gap_or_the_wrap_and_a_long_plot_keeps_its_peak(tmp_path):
    ticks = balancing_ticks(4 * MAX_POINTS)
    ticks["pole_rad"][50_001], ticks["state"][50_002:] = np.radians(44), State.WAITING
    ticks["pole_rad"][60_000:], ticks["pole_rad"][70_000:] = 3.1, -3.1
    ticks["time_s"][80_000:] += 1
    run = Analysis(Recording(tmp_path, ticks))
    tilt, pole, arm = (plot.series[0] for plot in list(motion_plots({"": run}))[:3])
    assert np.nanmax(tilt.y) == pytest.approx(44)
    assert pole.x[np.isnan(pole.y)] == pytest.approx([140, 160], abs=0.01)
    assert arm.x[np.isnan(arm.y)] == pytest.approx([160], abs=0.01)


def test_a_command_that_keeps_hitting_its_limit(rip_report, tmp_path):
    ticks = balancing_ticks(1000)
    ticks["command_rad_s"][::3], ticks["goal_velocity"] = 7.75, 323
    (finding,) = rip_report(saved(tmp_path, ticks))["findings"]
    assert finding["kind"] == "saturated_servo"
    assert "limit of 7.75 rad/s for 0.7 s" in finding["evidence"]


def test_a_run_under_the_user_s_own_node_has_no_finding(rip_report, tmp_path):
    ticks = balancing_ticks(1000)
    ticks["state"] = State.COMMANDED
    assert rip_report(saved(tmp_path, ticks), "--out", tmp_path / "page.html")["findings"] == []


@pytest.mark.parametrize(("trip_ms", "words"), [(1.0, "the cable"), (2.5, "a lower rate")])
def test_lost_replies_are_blamed_on_the_rate_if_a_reply_outlasts_a_step(
    rip_report, tmp_path, trip_ms, words
):
    counts = [
        {"replies": 450 * n, "replies_lost": 50 * n, "round_trip_ms": trip_ms} for n in range(5)
    ]
    reports = [Diagnostic(n, "/servo", 0, "OK", each) for n, each in enumerate(counts)]
    write_recording(tmp_path, balancing_ticks(100), [], RunInfo(), reports)
    (finding,) = rip_report(tmp_path)["findings"]
    assert finding["kind"] == "lost_replies" and words in finding["next_step"]


def test_a_warning_that_no_finding_covers_is_passed_on(rip_report, tmp_path):
    warning = Diagnostic(0.1, "/servo", 1, "Something is amiss.", {"temperature_c": 50})
    write_recording(tmp_path, balancing_ticks(100), [], RunInfo(), [warning])
    (finding,) = rip_report(tmp_path)["findings"]
    assert (finding["kind"], finding["evidence"]) == ("warned", "/servo: Something is amiss.")


@pytest.mark.parametrize("field", ["pole_rad", "arm_rad", "action", "device_time_s", "latency_s"])
def test_values_that_are_not_numbers_do_not_stop_the_report(rip_report, eventful, tmp_path, field):
    whole = read_recording(eventful)
    ticks = whole.ticks[:1400].copy()
    ticks[field][::97] = np.nan
    figures = rip_report(saved(tmp_path, ticks, whole.info), "--out", tmp_path / "page.html")
    assert figures["ticks"] == 1400


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
def test_the_comparison_in_a_browser(rip_report, eventful, tmp_path):
    ticks = balancing_ticks(MAX_POINTS + 1000)
    ticks["pole_rad"][12_345] = np.radians(-60)
    info = replace(
        read_recording(eventful).info, policy_path=MARKUP, contract_json='{"arm_sign": -1}'
    )
    spiky, path = saved(tmp_path / "<b>spiky", ticks, info), tmp_path / "report.html"
    figures = rip_report(eventful, spiky, "--out", path)
    assert figures["other"]["ticks"] == len(ticks)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(120_000)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert "IMU frames are lost" in page.locator("section").first.inner_text()
        assert page.locator("h1").inner_text() == "A: eventful against B: <b>spiky"
        assert page.get_by_role("cell", name=MARKUP, exact=True).count() == 5
        assert page.locator("img").count() == 0
        assert page.get_by_role("row", name="contract.arm_sign 1 -1").count() == 1

        plots = page.locator(".plot")
        assert plots.count() == page.locator(".plot .cartesianlayer").count() >= 7
        assert plots.first.evaluate("plot => plot.layout.yaxis.range[0]") < -60
        traces = plots.evaluate_all("all => all.flatMap(p => p.data.map(d => [d.name, d.marker]))")
        assert len({(name[0], marker["color"]) for name, marker in traces}) == 2
        toolbar, legend = (plots.first.locator(x).bounding_box() for x in (".modebar", ".legend"))
        assert toolbar["x"] > legend["x"] + legend["width"]
        plots.first.scroll_into_view_if_needed()
        box = plots.first.bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 400, box["y"] + 100)
        page.mouse.up()
        page.wait_for_function("() => plots[2].layout.xaxis.range[0] > 3")
        assert (requests, complaints) == ([path.as_uri()], [])

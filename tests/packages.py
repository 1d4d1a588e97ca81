"""Tests the Debian packages in clean root file systems, and `cargo install`.

`make test-packages` runs this file as root. It is not part of `make test`.
"""

import json
import os
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from support.autopilot import FaultInjectingAutopilot
from support.binary import BINARY, ROOT, export_findings, run_cli
from support.cameras import NOISE_SOURCE
from support.polling import wait_until
from support.radio import FakeRadio

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
# Each root file system in it is bootstrapped once; tests work on a copy.
ROOTFS_CACHE_DIR = ROOT / "target/roots"
GSTREAMER_PACKAGES = [f"gstreamer1.0-{name}" for name in ("plugins-base", "plugins-good", "plugins-bad", "libav")]
CLEAN_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "HOME": "/root"}
# To be followed by the data directory.
REPLAY_ARGUMENTS = "replay flight.mp4 --telemetry=flight.tlog --towers=towers.csv --config=portable.toml --data-dir"


def run_command(*command, **subprocess_options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **subprocess_options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def get_package_path(architecture, version=VERSION):
    return ROOT / f"dist/pylonwatch_{version}_{architecture}.deb"


def copy_cached_rootfs(name, bootstrap):
    """Returns a copy of the root file system `name`, which `bootstrap(directory)` creates if it is not cached."""
    cached_dir = ROOTFS_CACHE_DIR / name
    if not cached_dir.exists():
        staging_dir = ROOTFS_CACHE_DIR / "staging"
        shutil.rmtree(staging_dir, ignore_errors=True)
        staging_dir.mkdir(parents=True)
        bootstrap(staging_dir)
        staging_dir.rename(cached_dir)
    run_command("cp", "-a", cached_dir, "root")
    return Path("root").absolute()


@pytest.fixture
def debian_rootfs():
    """Debian 12 with systemd and the package's declared dependencies, and no files from the repository."""

    def bootstrap(rootfs):
        run_command("debootstrap", "--variant=minbase", "--include=systemd,dbus", "bookworm", rootfs)
        dependencies = run_command("dpkg-deb", "--field", get_package_path("amd64"), "Depends").strip()
        run_command(
            "chroot", rootfs, "apt-get", "satisfy", "-y", "--no-install-recommends", dependencies, env=CLEAN_ENV
        )
        run_command("chroot", rootfs, "apt-get", "clean")

    return copy_cached_rootfs("bookworm-amd64", bootstrap)


@pytest.fixture(scope="module")
def flight_dir(tmp_path_factory):
    """A rendered flight. Its data directory `expected` holds the findings of the locally built binary."""
    directory = tmp_path_factory.mktemp("packages") / "flight"
    simulator_config = directory.parent / "small.toml"
    simulator_config.write_text("simulate = { size = [1920, 1080], frame_rate = 3 }")
    run_cli("simulate", "--config", simulator_config, "--seed=10004", "--out", directory)
    config = tomllib.loads((directory / "settings.toml").read_text())
    camera_toml = "".join(f"camera.{key} = {value}\n" for key, value in config["camera"].items())
    (directory / "portable.toml").write_text(f"{camera_toml}replay.video_start_s = {config['replay']['video_start_s']}")
    run_cli(*REPLAY_ARGUMENTS.split(), "expected", cwd=directory)
    return directory


def assert_same_findings(data_dir, flight_dir):
    expected_findings = export_findings(flight_dir / "expected")
    actual_findings = export_findings(data_dir)
    assert len(actual_findings) == len(expected_findings) > 0
    for actual, expected in zip(actual_findings, expected_findings, strict=True):
        for key in ("class", "tower", "method"):
            assert actual["properties"][key] == expected["properties"][key]
        assert actual["geometry"]["coordinates"] == pytest.approx(expected["geometry"]["coordinates"], abs=2e-6)


def test_amd64_package_installs_runs_upgrades_and_uninstalls(debian_rootfs, flight_dir):
    def run_in_chroot(script):
        wrapper = f'mount -t proc proc {debian_rootfs}/proc && exec chroot {debian_rootfs} sh -ec "$0"'
        return run_command("unshare", "--mount", "--net", "sh", "-c", wrapper, script, env=CLEAN_ENV)

    newer_version = f"{VERSION}+1"
    runtime_dir = next((ROOT / "target").glob("runtime-x86_64-*"))
    build_env = os.environ | {"DEB_VERSION": newer_version, "ORT_VERSION": runtime_dir.name.split("-")[-1]}
    run_command(ROOT / "deploy/build-deb.sh", "amd64", BINARY, env=build_env)
    shutil.copy(get_package_path("amd64"), debian_rootfs / "old.deb")
    shutil.move(get_package_path("amd64", newer_version), debian_rootfs / "new.deb")
    shutil.copytree(flight_dir, debian_rootfs / "flight")
    config_path = debian_rootfs / "etc/pylonwatch/pylonwatch.toml"
    data_dir = debian_rootfs / "var/lib/pylonwatch"

    run_in_chroot(
        f"dpkg -i old.deb; cd flight; runuser -u pylonwatch -- pylonwatch {REPLAY_ARGUMENTS} /var/lib/pylonwatch"
    )
    assert_same_findings(data_dir, flight_dir)
    for path in (
        "man/man1/pylonwatch-doctor.1.gz",
        "bash-completion/completions/pylonwatch",
        "doc/pylonwatch/px4.params",
    ):
        assert (debian_rootfs / "usr/share" / path).stat().st_size > 100

    config_path.write_text(config_path.read_text().replace("/dev/video0", "csi://0"))
    assert newer_version in run_in_chroot("dpkg -i new.deb; dpkg-query --show pylonwatch")
    assert 'source = "csi://0"' in config_path.read_text()
    geojson = json.loads(run_in_chroot("pylonwatch export --config /etc/pylonwatch/pylonwatch.toml"))
    assert len(geojson["features"]) > 0

    run_in_chroot("dpkg --remove pylonwatch")
    assert config_path.exists()
    assert not (debian_rootfs / "usr/bin/pylonwatch").exists()
    run_in_chroot("dpkg --purge pylonwatch")
    assert not config_path.exists()
    assert_same_findings(data_dir, flight_dir)


def test_arm64_package_gives_the_same_findings_on_glibc_2_31(flight_dir):
    def bootstrap(rootfs):
        packages = ",".join(["libc6", "libstdc++6", *GSTREAMER_PACKAGES])
        flags = ("--variant=extract", "--architectures=arm64", "--skip=check/qemu", f"--include={packages}")
        run_command("mmdebstrap", *flags, "bullseye", rootfs, "deb http://deb.debian.org/debian bullseye main")

    rootfs = copy_cached_rootfs("bullseye-arm64", bootstrap)
    assert (rootfs / "lib/aarch64-linux-gnu/libc-2.31.so").exists()
    run_command("dpkg-deb", "--extract", get_package_path("arm64"), rootfs)
    shutil.copy(shutil.which("qemu-aarch64-static"), rootfs / "qemu")
    shutil.copytree(flight_dir, rootfs / "flight")
    (rootfs / "proc").mkdir(exist_ok=True)
    # /sys is not mounted: ONNX Runtime would parse the host's x86 processors there as Arm processors, and crash.
    script = (
        f"mount -t proc proc {rootfs}/proc && "
        f"exec unshare --root={rootfs} --wd=/flight /qemu /usr/bin/pylonwatch {REPLAY_ARGUMENTS} actual"
    )
    environment = CLEAN_ENV | {
        # GStreamer's plugin scanner is an arm64 executable, which cannot run outside the emulator.
        "GST_REGISTRY_FORK": "no",
        # No maintainer scripts have run, so the update-alternatives links to these libraries are missing.
        "LD_LIBRARY_PATH": "/usr/lib/aarch64-linux-gnu/blas:/usr/lib/aarch64-linux-gnu/lapack",
    }
    run_command("unshare", "--mount", "sh", "-c", script, env=environment)
    assert_same_findings(rootfs / "flight/actual", flight_dir)


def test_cargo_install_from_git_gives_the_same_findings(flight_dir):
    # With the default target directory, Cargo would install the existing binary instead of building one.
    build_env = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target/installed")}
    run_command("cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root=installed", env=build_env)
    installed_binary = Path("installed/bin/pylonwatch").absolute()
    data_dir = Path("actual").absolute()
    environment = CLEAN_ENV | {"VIRTUAL_ENV": str(ROOT / ".venv")}
    run_command(installed_binary, *REPLAY_ARGUMENTS.split(), data_dir, cwd=flight_dir, env=environment)
    assert_same_findings(data_dir, flight_dir)


def find_systemd_children(parent_pid):
    child_pids = Path(f"/proc/{parent_pid}/task/{parent_pid}/children").read_text().split()
    return [pid for pid in child_pids if Path(f"/proc/{pid}/root/run/systemd/private").exists()]


def test_install_script_provisions_service_that_systemd_restarts_after_hang(debian_rootfs, ground, auto_close):
    autopilot = auto_close(FaultInjectingAutopilot("udpout", FakeRadio(ground.radio_address)))
    installer_dir = debian_rootfs / "installer"
    installer_dir.mkdir()
    for path in (get_package_path("amd64"), ROOT / "deploy/install.sh"):
        shutil.copy(path, installer_dir)
    config = (ROOT / "deploy/pylonwatch.toml").read_text()
    config = config.replace("/dev/video0", NOISE_SOURCE)
    config = config.replace("# horizontal", "horizontal")
    config = config.replace("serial:/dev/ttyTHS1:921600", autopilot.address)
    (installer_dir / "pylonwatch.toml").write_text(config)
    # The container gets its own cgroup2 mount, regardless of the host's cgroup version.
    boot_script = (
        "mount -t cgroup2 none /sys/fs/cgroup; "
        f"exec systemd-nspawn -qbD {debian_rootfs} --register=no --keep-unit --console=pipe"
    )
    container = subprocess.Popen(["unshare", "--mount", "sh", "-c", boot_script], stdin=subprocess.DEVNULL)
    try:
        [systemd_pid] = wait_until(lambda: find_systemd_children(container.pid))

        def run_in_container(script):
            return run_command("nsenter", "--all", "--target", systemd_pid, "sh", "-ec", script, env=CLEAN_ENV)

        def has_restarted_once():
            values = run_in_container("systemctl show -P NRestarts,StatusText pylonwatch").split("\n")[:2]
            return set(values) == {"1", "inspecting on cpu"}

        assert "acknowledged by the ground station" in run_in_container("/installer/install.sh")
        assert run_in_container("stat -c %U /proc/$(systemctl show -P MainPID pylonwatch)") == "pylonwatch\n"
        assert "provider: cpu" in run_in_container("journalctl -u pylonwatch -p warning..warning")
        run_in_container("systemctl kill --signal=STOP pylonwatch")
        wait_until(lambda: "Watchdog timeout" in run_in_container("journalctl -u pylonwatch"))
        wait_until(has_restarted_once)

        run_in_container("sed -i 's/:8700\"/:0\"/; s/:14445/:24445/' /etc/pylonwatch/ground.toml")
        run_in_container("systemctl start pylonwatch-ground")
        wait_until(lambda: "the page is at" in run_in_container("systemctl show -P StatusText pylonwatch-ground"))
        run_in_container("dpkg --remove pylonwatch")
        autopilot.wait_for_statustext("Inspection stopped")
    finally:
        container.send_signal(signal.SIGTERM)
        container.wait(60)

"""The daemon's configuration, and the files that install it."""

import json
import subprocess
import sys

import pytest
import yaml

from onlooker import OnlookerError
from onlooker.api.container_commands import launch_of
from onlooker.service import config_file, containers, install
from onlooker.service.config import RetentionLimits, Ship, Watch
from tests.support import need_program
from tests.support.stage import TESTS


def read(tmp_path, text, **overrides):
    (path := tmp_path / "daemon.yaml").write_text(text)
    return config_file.read(str(path), overrides)[0]


def test_amounts_paths_and_overrides(tmp_path):
    text = "spool: here\nmetrics: '[::1]:80'\nretention: {max_age: 2d, max_size: 1.5G}\nquota: 9"
    config = read(tmp_path, text, socket="/run/s")
    assert (config.spool, config.socket) == (str(tmp_path / "here"), "/run/s")
    assert (config.metrics, config.retention) == (("::1", 80), RetentionLimits(172800, 3 << 29))
    assert read(tmp_path, "# nothing\n").metrics == ("127.0.0.1", 9464)
    assert read(tmp_path, "metrics: off").metrics is None


def test_a_watch_and_a_store_are_read_into_what_the_daemon_uses(tmp_path):
    text = (
        "watch: [{cgroup: /a/*/, rules: secrets}]\nship: {to: out, keep_local: 0}\ncontainer_group:"
    )
    config = read(tmp_path, text)
    assert config.watch == [Watch("/a/*", rules=["secrets"])]
    assert config.watch_rules == {"/a/*": [["secrets", "packs: [secrets]"]]}
    assert (config.ship, config.container_group) == (Ship(str(tmp_path / "out"), {}, 0), None)
    with pytest.raises(OnlookerError, match="the command line: `metrics` must be HOST:PORT"):
        read(tmp_path, "", metrics="9464")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nspol: x", r"daemon.yaml:2: .* no key 'spol'.*spool"),
        ("- a", "daemon.yaml:1: the configuration must be a mapping"),
        ("a: [", "not valid YAML"),
        ("retention: {max_age: soon}", "`max_age` must be a time"),
        ("retention: {max_age: 0}", "`max_age` must be a time"),
        ("retention:\n  max_age:", "daemon.yaml:2: `max_age` must be a time"),
        ("spool:", "`spool` has no value"),
        ("max_runs: '20'", "a whole number from 1 to .*, not the text '20'"),
        ("ring_size: 3M", "`ring_size` must be a power of two"),
        ("metrics: 9464", "`metrics` must be HOST:PORT"),
        ("max_runs: 9999", "`max_runs` must be a whole number from 1 to"),
        ("judge_user: root", "`judge_user` must be a user other than root"),
        ("rules: [missing.yaml]", "missing.yaml is neither a rule file nor a pack"),
        ("ship: {keep_local: 1h}", "`ship` needs `to`"),
        ("\nship: s4://bucket", "daemon.yaml:2: .* no kind of store called s4://"),
        ("ship: {to: here, keep: 1h}", "no key 'keep'"),
        ("ship: {to: here, options: [a]}", "`options` must be a mapping"),
        ("watch: [{cgroup: docker-*}]", "must be a path such as"),
        ("watch: [{cgroup: /a/**}]", r"one `\*` for each level"),
        ("watch: [{cgroup: /a, client: clod}]", "no adapter for the client 'clod'"),
        ("watch: [{cgroup: /a, only_labelled: 3}]", "must be true or false"),
        ("watch: [{cgroup: /a, owner: nobody-at-all}]", "there is no user"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(OnlookerError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("command", "verb"),
    [
        ("docker run -i image run", 1),
        ("sudo /usr/bin/podman --root run --remote container exec box sh", 6),
        ("docker -H unix:///s --log-level=warn -D run image", 5),
        ("docker build run", None),
        ("docker compose run agent", None),
        ("make run", None),
        ("sudo", None),
    ],
)
def test_a_launcher_is_known_by_its_engine_and_verb(command, verb):
    assert getattr(launch_of(command.split()), "verb", None) == verb


def test_a_workspace_is_named_as_the_container_sees_it(tmp_path):
    mounts = ["-v", f"{tmp_path}:/host:ro", "--mount=type=bind,src=./task,dst=/work"]
    launch = launch_of(["docker", "run", *mounts, "image"])
    seen = [launch.inside(path, str(tmp_path)) for path in ("task/a", "tasks", "/testbed")]
    assert seen == ["/work/a", "/host/tasks", "/testbed"]


def test_the_installed_units_pass_systemds_checks_and_a_configuration_is_kept(tmp_path):
    need_program("systemd-analyze")
    list(install.install(tmp_path, start=True))
    config = tmp_path / "etc/onlooker/daemon.yaml"
    assert config_file.read(str(config), {})[0].watch == []
    config.write_text("quota: 1G\n")
    assert f"kept {config}" in install.install(tmp_path, start=True)
    units = sorted(tmp_path.glob("etc/systemd/system/*"))
    assert f"ExecStart={sys.executable} -I -m onlooker daemon\n" in units[0].read_text()
    checked = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (checked.returncode, "onlooker." in checked.stderr) == (0, False), checked.stderr


def test_the_kubernetes_manifests_fit_the_daemon_and_each_other(tmp_path):
    texts = (path.read_text() for path in (TESTS.parent / "kubernetes").iterdir())
    found = {part["kind"]: part for text in texts for part in yaml.safe_load_all(text)}
    config = read(tmp_path, found["ConfigMap"]["data"]["daemon.yaml"])
    pod, monitor = found["DaemonSet"]["spec"]["template"], found["PodMonitor"]["spec"]
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports[monitor["podMetricsEndpoints"][0]["port"]] == config.metrics[1]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert pod["metadata"]["labels"][monitor["jobLabel"]] == "onlooker"
    mounted = tuple(mount["mountPath"] + "/" for mount in container["volumeMounts"])
    assert config.spool.startswith(mounted) and config.socket.startswith(mounted)
    assert any(pattern.startswith(mounted) for pattern in config.container_files)
    for slices in ("kubepods-pod1.slice", "kubepods-burstable.slice/kubepods-burstable-pod1.slice"):
        name = f"/kubepods.slice/{slices}/cri-containerd-1.scope"
        assert any(watch.fits(name) for watch in config.watch)


@pytest.mark.parametrize(("kind", "labels"), [("container", {"run-id": "a"}), ("sandbox", {})])
def test_a_pods_annotations_count_for_its_containers_and_not_its_sandbox(tmp_path, kind, labels):
    (folder := tmp_path / ("1f" * 32)).mkdir()
    annotations = {"io.kubernetes.cri.container-type": kind, "onlooker/run-id": "a"}
    (folder / "config.json").write_text(json.dumps({"annotations": annotations}))
    scope = tmp_path / f"cri-containerd-{folder.name}.scope"
    assert containers.labels_of(scope, [f"{tmp_path}/*/config.json"]) == labels

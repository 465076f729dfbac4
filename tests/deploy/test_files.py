"""Validates each deployment file with the tool that reads it."""

import copy
import json
import os
import re

import jsonschema
import pytest
import yaml
from common import DASHBOARDS, DEPLOY, ROOT, TARGET, run

MUSTER = TARGET / "debug/muster"
SECRET = "a-secret-of-16-characters"


def test_dashboards_fit_grafanas_schema(tmp_path):
    (tmp_path / "node_modules").symlink_to(TARGET / "node/node_modules")
    (tmp_path / "board.ts").write_text('import { Dashboard } from "@grafana/schema"; export type Board = Dashboard;')
    options = "--path board.ts --type Board --out schema.json --expose none --no-type-check"
    run("ts-json-schema-generator", *options.split(), cwd=tmp_path)
    schema = json.loads((tmp_path / "schema.json").read_text())
    assert len(DASHBOARDS) == 3
    for dashboard in DASHBOARDS.values():
        jsonschema.validate(dashboard, schema)
        for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
            assert panel["type"] in ("stat", "timeseries")
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        misspelt = copy.deepcopy(dashboard)
        misspelt["panels"][0]["titel"] = ""
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(misspelt, schema)


def test_compose():
    secrets = ["MUSTER_ADMIN_TOKEN", "MUSTER_RELAY_SECRET", "POSTGRES_PASSWORD", "GRAFANA_PASSWORD"]
    environment = {**os.environ, **dict.fromkeys(secrets, SECRET)}
    run("docker-compose", "-f", "compose.yaml", "config", "-q", cwd=DEPLOY / "compose", env=environment)
    mounted = re.findall(r"- (\.[^:]+):", (DEPLOY / "compose/compose.yaml").read_text())
    assert mounted and all((DEPLOY / "compose" / path).exists() for path in mounted)


def test_kubernetes(tmp_path):
    manifests = sorted((DEPLOY / "kubernetes").iterdir())
    documents = [document for manifest in manifests for document in yaml.safe_load_all(manifest.read_text())]
    assert run("kubernetes-validate", "--strict", *manifests).count("passed") == len(documents)
    settings = re.sub(r"(cert|key) = .*|^# (?=\[|\w+ = )", "", documents[0]["data"]["muster.toml"], flags=re.M)
    (tmp_path / "muster.toml").write_text(settings)
    assert "18500" in run(MUSTER, "check-config", "--config", tmp_path / "muster.toml", "--relay-secret", SECRET)


def test_the_release_workflow():
    run("actionlint", ROOT / ".github/workflows/release.yml")


@pytest.mark.parametrize("name", ["muster.service", "muster-relay.service"])
def test_systemd(tmp_path, name):
    unit = tmp_path / name
    unit.write_text((DEPLOY / "systemd" / name).read_text().replace("/usr/local/bin/muster", str(MUSTER)))
    assert name not in run("systemd-analyze", "verify", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_balancers(tmp_path):
    run("haproxy", "-c", "-f", DEPLOY / "balancers/haproxy.cfg")
    alone = ["unshare", "--user", "--map-root-user", "--net"] if os.geteuid() else ["unshare", "--net"]
    run(*alone, "nft", "--check", "-f", DEPLOY / "balancers/nftables.conf")
    module = f"load_module /usr/lib/nginx/modules/ngx_stream_module.so; user root; pid {tmp_path}/pid;"
    run(*alone, "nginx", "-t", "-e", "stderr", "-c", DEPLOY / "balancers/nginx.conf", "-g", module)


def test_settings_and_the_commented_ones(tmp_path):
    run(MUSTER, "check-config", "--config", DEPLOY / "compose/muster.toml", "--relay-secret", SECRET)
    run(MUSTER, "check-config", "--config", DEPLOY / "muster.toml")
    uncommented = re.sub(r"^# (?=\[|(?!cert|key)\w+ = )", "", (DEPLOY / "muster.toml").read_text(), flags=re.M)
    (tmp_path / "muster.toml").write_text(uncommented)
    assert "night-shift" in run(MUSTER, "check-config", "--config", tmp_path / "muster.toml")


STEADY = "0+600x40"
# Each alert has two sets of series. The first is healthy, though near the alert's threshold. The second
# overrides some of the first, and must fire the alert.
ALERTS = {
    "MusterFrontEndDown": ({"up": "1x29 0 1x10"}, {"up": "0x40"}),
    "MusterStoreDown": ({"muster_store_up": "1x29 0 1x10"}, {"muster_store_up": "0x40"}),
    "MusterDirectoryLagging": (
        {"muster_directory_lag_seconds": "9x40", "muster_store_up": "0x40"},
        {"muster_store_up": "1x40"},
    ),
    "MusterRecoverySlow": (
        {"muster_renewals_owed": "500x40", 'muster_shards{state="following"}': "64x40", "muster_store_up": "1x40"},
        {"muster_renewals_owed": "50000x40"},
    ),
    "MusterFaults": (
        {'muster_faults_total{kind="disk"}': "0 1x40"},
        {'muster_faults_total{kind="disk"}': "0x25 1x15"},
    ),
    "MusterDatagramsDropped": (
        {'muster_udp_dropped_total{reason="banned"}': "0+90000x40"},
        {'muster_udp_dropped_total{reason="kernel"}': "0+900x40"},
    ),
    "MusterServerCountCollapsed": (
        {'muster_servers{game="a"}': "600x20 0x20", 'muster_servers{game="b"}': "700x40"},
        {'muster_servers{game="b"}': "700x20 600x20"},
    ),
    "MusterServerCountSurged": (
        {'muster_servers{game="a"}': "300x20 2300x20", "muster_servers_first_seen_total": "0+1x40"},
        {"muster_servers_first_seen_total": "0x20 1000x20"},
    ),
    "MusterBanNotEnforced": ({"muster_bans_unenforced": "1x10 0x30"}, {"muster_bans_unenforced": "1x40"}),
    "MusterRefusalsSpiking": (
        {'muster_requests_total{outcome="ok"}': "0+6000x40", 'muster_requests_total{outcome="banned"}': STEADY},
        {'muster_requests_total{outcome="ok"}': STEADY},
    ),
    "MusterNearCapacity": (
        {"muster_servers": "80x40", "muster_private_servers": "9x40", "muster_max_servers": "100x40"},
        {"muster_private_servers": "11x40"},
    ),
    "MusterOutOfMemory": ({"muster_memory_headroom_bytes": "1000x40"}, {"muster_memory_headroom_bytes": "0x40"}),
    "MusterCertificateExpiring": (
        {"muster_tls_certificate_expiry_timestamp_seconds": f"{15 * 86400}x40"},
        {"muster_tls_certificate_expiry_timestamp_seconds": f"{13 * 86400}x40"},
    ),
    "MusterCertificateOrderFailing": (
        {"muster_tls_certificate_order_failures": "1x10 0x30"},
        {"muster_tls_certificate_order_failures": "3x40"},
    ),
    "MusterReloadFailed": (
        {"muster_settings_last_reload_successful": "0x10 1x30"},
        {"muster_settings_last_reload_successful": "0x40"},
    ),
    "MusterRelayDown": ({'muster_relay_up{relay="a"}': "1x29 0 1x10"}, {'muster_relay_up{relay="a"}': "0x40"}),
    "MusterRelayNearlyFull": (
        {'muster_relay_sessions{relay="a"}': "890x40", 'muster_relay_free_ports{relay="a"}': "110x40"},
        {'muster_relay_free_ports{relay="a"}': "90x40"},
    ),
    "MusterAccountKeysFailing": ({"muster_account_keys_failing": "1x5 0x35"}, {"muster_account_keys_failing": "1x40"}),
    "MusterDatabaseFailing": ({"muster_database_failing": "1x5 0x35"}, {"muster_database_failing": "1x40"}),
    "MusterWebhookFailing": (
        {'muster_webhook_messages_total{result="retried"}': "0+1x40"},
        {'muster_webhook_messages_total{result="failed"}': "0x20 1x20"},
    ),
}


def alert_case(alert, series, fires):
    """Returns a promtool test of whether `series` fires `alert`.

    Two front ends report the same series. This catches a rule that wrongly sums a gauge over the front ends, when each
    of them already reports the value for the whole tracker.
    """
    inputs = [
        {"series": f'{name[:-1] + "," if "{" in name else name + "{"}job="muster",instance="{instance}"}}', "values": v}
        for name, v in series.items()
        for instance in "ab"
    ]
    firing = f'max(ALERTS{{alertname="{alert}",alertstate="firing"}})'
    expected = [{"labels": "{}", "value": 1}] if fires else []
    # A surge is measured against the count of 30 minutes before, so it cannot fire that early.
    eval_time = "35m" if alert == "MusterServerCountSurged" else "30m"
    check = {"expr": firing, "eval_time": eval_time, "exp_samples": expected}
    return {"name": alert, "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_each_alert_fires_stays_quiet_and_has_a_runbook(tmp_path):
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    runbooks = {rule["alert"]: rule["annotations"]["runbook"] for rule in rules if "alert" in rule}
    assert runbooks == {alert: f"docs/runbook.md#{alert.lower()}" for alert in ALERTS}
    assert re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), flags=re.M) == list(ALERTS)

    cases = [alert_case(alert, quiet, False) for alert, (quiet, _) in ALERTS.items()]
    cases += [alert_case(alert, quiet | change, True) for alert, (quiet, change) in ALERTS.items()]
    # Moderators clear a flood of 2,000 through two front ends. Only the loss of the honest servers is a collapse.
    cleared = {'muster_servers_removed_total{reason="moderated"}': "0x20 1000x20"}
    for left, fires in [(300, False), (100, True)]:
        servers = {'muster_servers{game="a"}': f"2300x20 {left}x20"}
        cases.append(alert_case("MusterServerCountCollapsed", cleared | servers, fires))
    # New servers are no surge if nearly as many leave, or in a tracker's first half hour. In a new game they are.
    new = {"muster_servers_first_seen_total": "0+500x40"}
    for old_game, values, fires in [
        ("1x40", "300x20 540x20", False),
        ("_x40", "_x20 2000x20", False),
        ("1x40", "_x20 2000x20", True),
    ]:
        servers = {'muster_servers{game="old"}': old_game, 'muster_servers{game="a"}': values}
        cases.append(alert_case("MusterServerCountSurged", new | servers, fires))
    suite = {"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "tests": cases}
    (tmp_path / "suite.yml").write_text(yaml.safe_dump(suite))
    run("promtool", "test", "rules", tmp_path / "suite.yml")

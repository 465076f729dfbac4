# These rules assume one Prometheus job for each tracker. Every front end reports the server counts of the
# whole tracker, so the rules combine those counts with `max` instead of adding them up.
groups:
  - name: muster
    rules:
      - record: job:muster_servers:max
        expr: max by (job) (sum by (job, instance) (muster_servers))

      - alert: MusterFrontEndDown
        expr: up{job="muster"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A front end does not answer Prometheus.
          runbook: docs/runbook.md#musterfrontenddown

      - alert: MusterStoreDown
        expr: muster_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A front end cannot reach Redis, so its lists are stale and it refuses writes.
          runbook: docs/runbook.md#musterstoredown

      - alert: MusterDirectoryLagging
        expr: muster_directory_lag_seconds > 2 and muster_store_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A front end's lists are behind the store.
          runbook: docs/runbook.md#musterdirectorylagging

      - alert: MusterRecoverySlow
        expr: |
          (muster_renewals_owed > 10000 or on (job, instance) muster_shards{state=~"loading|reloading|recovering"} > 0)
            and on (job, instance) muster_store_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A front end is not catching up with Redis, so live servers may expire.
          runbook: docs/runbook.md#musterrecoveryslow

      - alert: MusterFaults
        expr: increase(muster_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A front end has met a bug, damaged data or a failing disk.
          runbook: docs/runbook.md#musterfaults

      - alert: MusterDatagramsDropped
        expr: sum by (job, instance) (rate(muster_udp_dropped_total{reason=~"kernel|overloaded|unsendable"}[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A front end is losing datagrams that it should have served.
          runbook: docs/runbook.md#musterdatagramsdropped

      # The servers that moderators have removed are taken off the peak, so that clearing a flood does not fire
      # this. Their window is the longer one, so that it still has the removals while the peak is in the other.
      - alert: MusterServerCountCollapsed
        expr: |
          job:muster_servers:max < (
            max_over_time(job:muster_servers:max[30m])
              - (sum by (job) (increase(muster_servers_removed_total{reason="moderated"}[35m])) or job:muster_servers:max * 0)
              >= 20
          ) / 2
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Fewer than half the servers of the last half hour are listed, apart from those that moderators removed.
          runbook: docs/runbook.md#musterservercountcollapsed

      # Servers that come back after an outage have been seen before, so they do not fire this. Nor does a
      # tracker's first half hour, which has nothing to be compared with.
      - alert: MusterServerCountSurged
        expr: |
          max by (job, game) (muster_servers)
              > 100 + 1.5 * (max by (job, game) (muster_servers offset 30m) or max by (job, game) (muster_servers) * 0)
            and on (job) sum by (job) (increase(muster_servers_first_seen_total[30m])) > 100
            and on (job) job:muster_servers:max offset 30m
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.game }} has suddenly gained many servers that were never seen before. They may be fakes."
          runbook: docs/runbook.md#musterservercountsurged

      - alert: MusterBanNotEnforced
        expr: muster_bans_unenforced > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A ban of a network operator refuses nobody on a front end, because its ASN database lacks that operator.
          runbook: docs/runbook.md#musterbannotenforced

      - alert: MusterRefusalsSpiking
        expr: |
          (sum by (job) (rate(muster_requests_total{outcome!="ok"}[5m])) > 5)
            / sum by (job) (rate(muster_requests_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of all requests are refused.
          runbook: docs/runbook.md#musterrefusalsspiking

      - alert: MusterNearCapacity
        expr: >-
          (job:muster_servers:max + max by (job) (muster_private_servers))
          / min by (job) (muster_max_servers) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The tracker holds more than 90% of limits.max_servers.
          runbook: docs/runbook.md#musternearcapacity

      - alert: MusterOutOfMemory
        expr: muster_memory_headroom_bytes == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on memory, and refuses new servers."
          runbook: docs/runbook.md#musteroutofmemory

      - alert: MusterCertificateExpiring
        expr: (muster_tls_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A front end's certificate expires within 14 days.
          runbook: docs/runbook.md#mustercertificateexpiring

      - alert: MusterCertificateOrderFailing
        expr: muster_tls_certificate_order_failures > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot get or renew its certificate.
          runbook: docs/runbook.md#mustercertificateorderfailing

      - alert: MusterReloadFailed
        expr: muster_settings_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A front end refused its new settings, and would not start with them.
          runbook: docs/runbook.md#musterreloadfailed

      - alert: MusterRelayDown
        expr: muster_relay_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the relay {{ $labels.relay }}."
          runbook: docs/runbook.md#musterrelaydown

      - alert: MusterRelayNearlyFull
        expr: max by (job, relay) (muster_relay_sessions / (muster_relay_sessions + muster_relay_free_ports)) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The relay {{ $labels.relay }} has less than a tenth of its ports free."
          runbook: docs/runbook.md#musterrelaynearlyfull

      - alert: MusterAccountKeysFailing
        expr: muster_account_keys_failing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the keys that check a game's accounts."
          runbook: docs/runbook.md#musteraccountkeysfailing

      - alert: MusterDatabaseFailing
        expr: muster_database_failing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the database."
          runbook: docs/runbook.md#musterdatabasefailing

      - alert: MusterWebhookFailing
        expr: sum by (job) (increase(muster_webhook_messages_total{result=~"failed|dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages to a webhook have been lost in the last hour.
          runbook: docs/runbook.md#musterwebhookfailing

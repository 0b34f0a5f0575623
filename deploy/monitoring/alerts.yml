# Prometheus rules. A group's standby reports on it too, so each rule gives one alert for a group.
groups:
  - name: redotrail
    rules:
      - alert: RedotrailAbended
        expr: max by (job, namespace, group) (redotrail_group_state{state="abended"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.group }} has abended; its `info` says why"}
      - alert: RedotrailBehind
        expr: max by (job, namespace, group) (redotrail_end_to_end_lag_seconds - 2 * redotrail_heartbeat_interval_seconds) > 300
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.group }} is over five minutes behind the source; /health names the stage"}
      - alert: RedotrailStuck
        expr: max by (job, namespace, group) (redotrail_stalled_seconds) > 300
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.group }} has been retrying or waiting for over five minutes"}
      - alert: RedotrailDiscards
        expr: max by (job, namespace, group) (increase(redotrail_discards_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.group }} has written changes to its discard file"}
      - alert: RedotrailStandbyGone
        expr: max by (job, namespace, group) (redotrail_standbys) == 0 and max by (job, namespace, group) (max_over_time(redotrail_standbys[1d])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.group }} has lost its standby"}
      - alert: RedotrailSilent
        expr: max by (job, namespace, group) (max_over_time(redotrail_group_healthy[7d])) unless max by (job, namespace, group) (redotrail_group_healthy)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Nothing reports on {{ $labels.group }} any more"}
      # A group that fails at its start takes its page with it, perhaps before a first scrape.
      - alert: RedotrailDown
        expr: up{job=~".*redotrail.*"} == 0 or up{app_kubernetes_io_name="redotrail"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer; its log says why"}

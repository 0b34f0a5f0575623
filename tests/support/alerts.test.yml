# For `promtool test rules`: each alert fires for the group that is at fault, and for no other.
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'redotrail_group_state{group="A",state="abended"}', values: 1x30}
      - {series: 'redotrail_group_state{group="OK",state="abended"}', values: 0x30}
      - {series: 'redotrail_end_to_end_lag_seconds{group="B",instance="1"}', values: 0+60x30}
      - {series: 'redotrail_heartbeat_interval_seconds{group="B",instance="1"}', values: 10x30}
      - {series: 'redotrail_end_to_end_lag_seconds{group="OK"}', values: 600x30}
      - {series: 'redotrail_heartbeat_interval_seconds{group="OK"}', values: 600x30}
      - {series: 'redotrail_stalled_seconds{group="C"}', values: 0+60x30}
      - {series: 'redotrail_stalled_seconds{group="OK"}', values: 20x30}
      - {series: 'redotrail_discards_total{group="D"}', values: 0+1x30}
      - {series: 'redotrail_discards_total{group="OK"}', values: 7x30}
      - {series: 'redotrail_standbys{group="E"}', values: 1 1 0x28}
      - {series: 'redotrail_standbys{group="OK"}', values: 0x30}
      - {series: 'redotrail_group_healthy{group="F"}', values: 1 1 stale}
      - {series: 'redotrail_group_healthy{group="OK"}', values: 1x30}
      - {series: 'up{job="redotrail",group="G"}', values: 0x30}
      - {series: 'up{job="other",group="OK"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RedotrailAbended",group="A"}', value: 1}
          - {labels: '{alertname="RedotrailBehind",group="B"}', value: 1}
          - {labels: '{alertname="RedotrailStuck",group="C"}', value: 1}
          - {labels: '{alertname="RedotrailDiscards",group="D"}', value: 1}
          - {labels: '{alertname="RedotrailStandbyGone",group="E"}', value: 1}
          - {labels: '{alertname="RedotrailSilent",group="F"}', value: 1}
          - {labels: '{alertname="RedotrailDown",group="G"}', value: 1}

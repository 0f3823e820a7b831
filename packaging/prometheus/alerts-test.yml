rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'offwake_nfs_longest_wait_seconds{instance="web1",cause="rpc-wait",mount="/mnt/efs"}'
        values: 0 1 30
      - series: 'offwake_nfs_longest_wait_seconds{instance="web1",cause="file-lock",mount="/mnt/efs"}'
        values: 60 120 180
    alert_rule_test:
      - {alertname: NfsStall, eval_time: 1m, exp_alerts: []}
      - alertname: NfsStall
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: web1, cause: rpc-wait, mount: /mnt/efs, severity: critical}
            exp_annotations:
              summary: "web1 is stalled on /mnt/efs: rpc-wait"
  - interval: 1m
    input_series:
      - series: 'offwake_nfs_incidents_total{instance="web1",cause="state-recovery"}'
        values: 0 0 1x20
    alert_rule_test:
      - {alertname: NfsIncidentSaved, eval_time: 15m, exp_alerts: []}
      - alertname: NfsIncidentSaved
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: web1, cause: state-recovery, severity: warning}
            exp_annotations:
              summary: "web1 has recorded a stall: state-recovery"
  - interval: 1m
    input_series:
      - series: 'offwake_nfs_open_duration_seconds_bucket{instance="web1",le="0.524288"}'
        values: 0+90x10
      - series: 'offwake_nfs_open_duration_seconds_bucket{instance="web1",le="+Inf"}'
        values: 0+100x10
    alert_rule_test:
      - {alertname: NfsOpensSlow, eval_time: 3m, exp_alerts: []}
      - alertname: NfsOpensSlow
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: web1, severity: warning}
            exp_annotations:
              summary: "One NFS open in a hundred takes over half a second on web1"
  - interval: 1m
    input_series:
      - series: 'offwake_nfs_save_failures_total{instance="web1"}'
        values: 0 0 3
    alert_rule_test:
      - {alertname: NfsRecorderCannotSave, eval_time: 1m, exp_alerts: []}
      - alertname: NfsRecorderCannotSave
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: web1, severity: warning}
            exp_annotations:
              summary: "web1 cannot save its incidents"
  - interval: 1m
    input_series:
      - series: 'offwake_nfs_updated_timestamp_seconds{instance="web1"}'
        values: 0 60 120x10
    alert_rule_test:
      - {alertname: NfsRecorderStuck, eval_time: 4m, exp_alerts: []}
      - alertname: NfsRecorderStuck
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: web1, severity: warning}
            exp_annotations:
              summary: "The recorder on web1 has stopped updating its metrics"

# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a root cause fires at once, and ends with its series
    interval: 1m
    input_series:
      - { series: 'csiwatch_root_causes{code="controller-down",severity="critical"}', values: _ 1 1 stale }
    alert_rule_test:
      - { eval_time: 0m, alertname: CSIRootCause }
      - eval_time: 1m
        alertname: CSIRootCause
        exp_alerts:
          - exp_labels: { code: controller-down, severity: critical }
            exp_annotations: { summary: Storage has 1 root cause(s) of kind controller-down. }
      - { eval_time: 4m, alertname: CSIRootCause }

  - name: trouble of csiwatch's own fires once it lasts
    interval: 1m
    input_series:
      - { series: csiwatch_data_stale, values: 0 1 0 1+0x12 }
      - { series: csiwatch_gaps, values: 2+0x15 }
      - { series: csiwatch_webhook_undelivered, values: 1+0x15 }
      - { series: csiwatch_data_folder_failing, values: 1+0x15 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CSIHealthUnknown }
      - eval_time: 5m
        alertname: CSIHealthUnknown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The health of storage is unknown. Check that csiwatch and the scrape token can read Nomad. }
      - { eval_time: 4m, alertname: CSIDataFolderFailing }
      - eval_time: 5m
        alertname: CSIDataFolderFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "csiwatch cannot use its data folder, so it refuses every repair. Its overview says why." }
      - { eval_time: 9m, alertname: CSIBlindSpot }
      - eval_time: 10m
        alertname: CSIBlindSpot
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: csiwatch cannot read a part of Nomad. Its overview says which. }
      - { eval_time: 9m, alertname: CSIWebhookFailing }
      - eval_time: 10m
        alertname: CSIWebhookFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: csiwatch cannot deliver alerts to its webhook. }
      - { eval_time: 10m, alertname: CSIWatchMissing }

  - name: a token that reads nothing is not health
    interval: 1m
    input_series:
      - { series: csiwatch_data_stale, values: 0+0x5 }
      - { series: csiwatch_gaps, values: 0+0x5 }
      - { series: 'csiwatch_health{health="unknown"}', values: 1+0x5 }
    alert_rule_test:
      - eval_time: 2m
        alertname: CSIHealthUnknown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The health of storage is unknown. Check that csiwatch and the scrape token can read Nomad. }

  - name: silence is not health
    interval: 1m
    input_series:
      - { series: csiwatch_data_stale, values: 0 stale }
    alert_rule_test:
      - { eval_time: 5m, alertname: CSIWatchMissing }
      - eval_time: 6m
        alertname: CSIWatchMissing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "csiwatch cannot be scraped, so nothing watches storage." }

  - name: only an action that went wrong fires, and not for ever
    interval: 1m
    input_series:
      - { series: 'csiwatch_actions_total{action="drain-node",outcome="failed"}', values: 0 0 1+0x20 }
      - { series: 'csiwatch_actions_total{action="drain-node",outcome="succeeded"}', values: 0+1x22 }
    alert_rule_test:
      - eval_time: 3m
        alertname: CSIActionFailed
        exp_alerts:
          - exp_labels: { action: drain-node, outcome: failed, severity: warning }
            exp_annotations: { summary: An action drain-node ended as failed. See the audit log. }
      - { eval_time: 20m, alertname: CSIActionFailed }

  - name: a volume fills by its bytes, its inodes or its growth
    interval: 1m
    input_series:
      - { series: 'csiwatch_volume_size_bytes{namespace="a",volume="bytes"}', values: 100x6 }
      - { series: 'csiwatch_volume_used_bytes{namespace="a",volume="bytes"}', values: 85x6 }
      - { series: 'csiwatch_volume_inodes_used_ratio{namespace="a",volume="inodes"}', values: 0.9x6 }
      - { series: 'csiwatch_volume_full_timestamp_seconds{namespace="a",volume="soon"}', values: 80000x6 }
      - { series: 'csiwatch_volume_size_bytes{namespace="a",volume="roomy"}', values: 100x6 }
      - { series: 'csiwatch_volume_used_bytes{namespace="a",volume="roomy"}', values: 84x6 }
      - { series: 'csiwatch_volume_full_timestamp_seconds{namespace="a",volume="roomy"}', values: 90000x6 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CSIVolumeFilling }
      - eval_time: 5m
        alertname: CSIVolumeFilling
        exp_alerts:
          - exp_labels: { namespace: a, volume: bytes, severity: warning }
            exp_annotations: { summary: "Volume a/bytes is nearly full, or will be full within a day." }
          - exp_labels: { namespace: a, volume: inodes, severity: warning }
            exp_annotations: { summary: "Volume a/inodes is nearly full, or will be full within a day." }
          - exp_labels: { namespace: a, volume: soon, severity: warning }
            exp_annotations: { summary: "Volume a/soon is nearly full, or will be full within a day." }

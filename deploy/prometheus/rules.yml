# Findings have already outlasted csiwatch's grace period, so their rules wait no longer.
groups:
  - name: csiwatch
    rules:
      - alert: CSIRootCause
        expr: csiwatch_root_causes{severity=~"critical|warning"} > 0
        annotations:
          summary: "Storage has {{ $value }} root cause(s) of kind {{ $labels.code }}."

      # It needs --volume-metrics. CSIRootCause fires for volume-filling without that, but cannot name the volume.
      - alert: CSIVolumeFilling
        expr: >-
          csiwatch_volume_used_bytes / csiwatch_volume_size_bytes >= 0.85
          or csiwatch_volume_inodes_used_ratio >= 0.85
          or csiwatch_volume_full_timestamp_seconds - time() < 86400
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Volume {{ $labels.namespace }}/{{ $labels.volume }} is nearly full, or will be full within a day."

      - alert: CSIHealthUnknown
        # The second case is a scrape token that may read no storage.
        expr: >-
          csiwatch_data_stale == 1
          or max without (health) (csiwatch_health{health="unknown"}) == 1 unless csiwatch_gaps > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The health of storage is unknown. Check that csiwatch and the scrape token can read Nomad.

      - alert: CSIBlindSpot
        expr: csiwatch_gaps > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: csiwatch cannot read a part of Nomad. Its overview says which.

      - alert: CSIWatchMissing
        expr: absent(csiwatch_data_stale) or up{job="csiwatch"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: csiwatch cannot be scraped, so nothing watches storage.

      - alert: CSIActionFailed
        expr: increase(csiwatch_actions_total{outcome=~"failed|interrupted"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "An action {{ $labels.action }} ended as {{ $labels.outcome }}. See the audit log."

      - alert: CSIDataFolderFailing
        expr: csiwatch_data_folder_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: csiwatch cannot use its data folder, so it refuses every repair. Its overview says why.

      - alert: CSIWebhookFailing
        expr: csiwatch_webhook_undelivered > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: csiwatch cannot deliver alerts to its webhook.

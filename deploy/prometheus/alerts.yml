# docs/runbook.md has an entry for each alert. The scrape job must have "walpost" in its name.
groups:
  - name: walpost-health
    rules:
      - alert: WalpostDown
        expr: up{job=~".*walpost.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: walpost at {{ $labels.instance }} does not answer
          runbook: docs/runbook.md#walpostdown

      - alert: WalpostNotScraped
        expr: absent(up{job=~".*walpost.*"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus finds no walpost to scrape
          runbook: docs/runbook.md#walpostnotscraped

      # Service discovery forgets a pod that is gone, and its series end without `up` ever being 0. So this rule and the
      # next remember the names of the last 30 days. The subquery keeps that cheap, and the range before it sees
      # the instances that ran too briefly for the subquery's steps.
      - alert: WalpostNoLeader
        expr: |
          max by (job, namespace, name) (
            max_over_time(walpost_state{kind="connector", state="streaming"}[1d])
            or max_over_time(walpost_state{kind="connector", state="streaming"}[30d:15m])
          )
          unless
          max by (job, namespace, name) (walpost_state{kind="connector", state=~"streaming|snapshotting|stalled|failed|stopped"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No copy of connector {{ $labels.name }} reads its slot
          runbook: docs/runbook.md#walpostnoleader

      - alert: WalpostSinkGone
        expr: |
          max by (job, namespace, name) (
            max_over_time(walpost_state{kind="sink", state="streaming"}[1d])
            or max_over_time(walpost_state{kind="sink", state="streaming"}[30d:15m])
          )
          unless
          max by (job, namespace, name) (walpost_state{kind="sink"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No instance of sink {{ $labels.name }} is running
          runbook: docs/runbook.md#walpostsinkgone

      - alert: WalpostStalled
        expr: walpost_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is stalled at {{ $labels.stage }}"
          runbook: docs/runbook.md#walpoststalled

      - alert: WalpostFailed
        expr: walpost_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has failed"
          runbook: docs/runbook.md#walpostfailed

      - alert: WalpostRetrying
        expr: increase(walpost_retries_total[10m]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} keeps meeting faults at {{ $labels.stage }}"
          runbook: docs/runbook.md#walpostretrying

      - alert: WalpostRecordsSetAside
        expr: increase(walpost_errors_total{cause=~"dropped|dead_letter"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has left out records ({{ $labels.cause }})"
          runbook: docs/runbook.md#walpostrecordssetaside

      - alert: WalpostSnapshotFailed
        expr: increase(walpost_errors_total{cause="snapshot"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.name }} has given up the snapshot of a table
          runbook: docs/runbook.md#walpostsnapshotfailed

  # A leader and its standbys all report the slot.
  - name: walpost-slot
    rules:
      - alert: WalpostSlotLagHigh
        expr: max by (job, namespace, name, slot) (walpost_slot_lag_bytes) > 1024 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Slot {{ $labels.slot }} is {{ $value | humanize1024 }}B behind
          runbook: docs/runbook.md#walpostslotlaghigh

      - alert: WalpostSlotHoldsWAL
        expr: max by (job, namespace, name, slot) (walpost_slot_retained_bytes - walpost_slot_lag_bytes) > 5 * 1024 * 1024 * 1024
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Slot {{ $labels.slot }} keeps {{ $value | humanize1024 }}B of WAL that it has confirmed
          runbook: docs/runbook.md#walpostslotholdswal

      - alert: WalpostSlotNearlyInvalidated
        expr: min by (job, namespace, name, slot) (walpost_slot_room_bytes / (walpost_slot_room_bytes + walpost_slot_retained_bytes)) < 0.25
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Slot {{ $labels.slot }} has {{ $value | humanizePercentage }} of max_slot_wal_keep_size left
          runbook: docs/runbook.md#walpostslotnearlyinvalidated

  - name: walpost-lag
    rules:
      # The stream waits for a snapshot, however long that takes.
      - alert: WalpostSourceLagHigh
        expr: |
          max by (job, namespace, name) (walpost_source_lag_seconds) > 60
          unless
          max by (job, namespace, name) (walpost_state{kind="connector", state="snapshotting"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.name }} is {{ $value | humanizeDuration }} behind its source
          runbook: docs/runbook.md#walpostsourcelaghigh

      - alert: WalpostSinkLagGrowing
        expr: |
          sum by (job, namespace, name) (walpost_sink_lag_records) > 100000
          and
          sum by (job, namespace, name) (walpost_sink_lag_records) > sum by (job, namespace, name) (walpost_sink_lag_records offset 5m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.name }} is {{ $value | humanize }} records behind, and losing ground
          runbook: docs/runbook.md#walpostsinklaggrowing

      - alert: WalpostSinkStale
        expr: max by (job, namespace, name, connector) (walpost_sink_freshness_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The target of sink {{ $labels.name }} is {{ $value | humanizeDuration }} behind the source of {{ $labels.connector }}
          runbook: docs/runbook.md#walpostsinkstale

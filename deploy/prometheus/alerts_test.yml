# promtool test rules deploy/prometheus/alerts_test.yml
# Each alert fires on one series, and stays quiet on a neighbour that is well.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a copy does not answer
    interval: 1m
    input_series:
      - {series: 'up{job="walpost", instance="a"}', values: 1 0+0x5}
      - {series: 'up{job="walpost", instance="restarted"}', values: 1 1 1 0 0 1}
      - {series: 'up{job="node", instance="b"}', values: 0+0x5}
    alert_rule_test:
      - alertname: WalpostDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: walpost, instance: a}
            exp_annotations: {summary: walpost at a does not answer, runbook: "docs/runbook.md#walpostdown"}

  - name: the leader is gone, and only one of two standbys takes over
    interval: 1m
    input_series:
      - {series: 'walpost_state{kind="connector", name="orphaned", instance="a", state="streaming"}', values: 1 1 stale}
      - {series: 'walpost_state{kind="connector", name="orphaned", instance="b", state="streaming"}', values: 0+0x9}
      - {series: 'walpost_state{kind="connector", name="orphaned", instance="b", state="standby"}', values: 1+0x9}
      - {series: 'walpost_state{kind="connector", name="alone", instance="c", state="streaming"}', values: 1 1 stale}
      - {series: 'walpost_state{kind="connector", name="rescued", instance="d", state="streaming"}', values: 1 1 stale}
      - {series: 'walpost_state{kind="connector", name="rescued", instance="e", state="streaming"}', values: 0 0 0 1+0x6}
    alert_rule_test:
      - alertname: WalpostNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, name: orphaned}
            exp_annotations: {summary: No copy of connector orphaned reads its slot, runbook: "docs/runbook.md#walpostnoleader"}
          - exp_labels: {severity: critical, name: alone}
            exp_annotations: {summary: No copy of connector alone reads its slot, runbook: "docs/runbook.md#walpostnoleader"}

  - name: the pod of one sink is gone, and that of another is replaced
    interval: 1m
    input_series:
      - {series: 'up{job="walpost", instance="a"}', values: 1 1 stale}
      - {series: 'walpost_state{kind="sink", name="replica", instance="a", state="streaming"}', values: _ 1 stale}
      - {series: 'walpost_state{kind="sink", name="history", instance="b", state="streaming"}', values: 1 1 stale}
      - {series: 'walpost_state{kind="sink", name="history", instance="c", state="streaming"}', values: _ _ _ 0 1+0x9}
    alert_rule_test:
      - alertname: WalpostSinkGone
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, name: replica}
            exp_annotations: {summary: No instance of sink replica is running, runbook: "docs/runbook.md#walpostsinkgone"}
      - {alertname: WalpostNotScraped, eval_time: 6m, exp_alerts: []}

  - name: every pod has been gone for two days
    interval: 1m
    input_series:
      - {series: 'up{job="walpost", instance="a"}', values: 1+0x30 stale}
      - {series: 'walpost_state{kind="connector", name="shop", instance="a", state="streaming"}', values: _ 1+0x29 stale}
      - {series: 'walpost_state{kind="sink", name="replica", instance="a", state="streaming"}', values: _ 1+0x29 stale}
    alert_rule_test:
      - alertname: WalpostNoLeader
        eval_time: 2d
        exp_alerts:
          - exp_labels: {severity: critical, name: shop}
            exp_annotations: {summary: No copy of connector shop reads its slot, runbook: "docs/runbook.md#walpostnoleader"}
      - alertname: WalpostSinkGone
        eval_time: 2d
        exp_alerts:
          - exp_labels: {severity: critical, name: replica}
            exp_annotations: {summary: No instance of sink replica is running, runbook: "docs/runbook.md#walpostsinkgone"}
      - alertname: WalpostNotScraped
        eval_time: 2d
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus finds no walpost to scrape, runbook: "docs/runbook.md#walpostnotscraped"}

  - name: a stall and a failure
    interval: 1m
    input_series:
      - {series: 'walpost_stalled{kind="connector", name="shop", stage="kafka"}', values: 0 1 1 1}
      - {series: 'walpost_stalled{kind="connector", name="shop", stage="source"}', values: 0 0 0 0}
      - {series: 'walpost_state{kind="sink", name="replica", state="failed"}', values: 0 0 0 1}
      - {series: 'walpost_state{kind="sink", name="history", state="failed"}', values: 0 0 0 0}
      - {series: 'walpost_state{kind="sink", name="history", state="streaming"}', values: 1 1 1 1}
    alert_rule_test:
      - alertname: WalpostStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, kind: connector, name: shop, stage: kafka}
            exp_annotations: {summary: connector shop is stalled at kafka, runbook: "docs/runbook.md#walpoststalled"}
      - alertname: WalpostFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, kind: sink, name: replica, state: failed}
            exp_annotations: {summary: sink replica has failed, runbook: "docs/runbook.md#walpostfailed"}

  - name: faults that go on, and one burst
    interval: 1m
    input_series:
      - {series: 'walpost_retries_total{kind="sink", name="replica", stage="target"}', values: 0+1x30}
      - {series: 'walpost_retries_total{kind="connector", name="shop", stage="source"}', values: 0+0x9 20+0x20}
    alert_rule_test:
      - alertname: WalpostRetrying
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, kind: sink, name: replica, stage: target}
            exp_annotations: {summary: sink replica keeps meeting faults at target, runbook: "docs/runbook.md#walpostretrying"}

  - name: errors
    interval: 1m
    input_series:
      - {series: 'walpost_errors_total{kind="sink", name="replica", cause="dead_letter"}', values: 0 0 1+0x30}
      - {series: 'walpost_errors_total{kind="connector", name="shop", cause="dropped"}', values: 7+0x32}
      - {series: 'walpost_errors_total{kind="connector", name="shop", cause="snapshot"}', values: 0 0 1+0x30}
    alert_rule_test:
      - alertname: WalpostRecordsSetAside
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, kind: sink, name: replica, cause: dead_letter}
            exp_annotations: {summary: sink replica has left out records (dead_letter), runbook: "docs/runbook.md#walpostrecordssetaside"}
      - alertname: WalpostSnapshotFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, kind: connector, name: shop, cause: snapshot}
            exp_annotations: {summary: Connector shop has given up the snapshot of a table, runbook: "docs/runbook.md#walpostsnapshotfailed"}
      - {alertname: WalpostSnapshotFailed, eval_time: 30m, exp_alerts: []}

  - name: a slot that lags, seen by two copies, and one that an open transaction holds back
    interval: 1m
    input_series:
      - {series: 'walpost_slot_lag_bytes{name="shop", slot="behind", instance="a"}', values: 8589934592+0x35}
      - {series: 'walpost_slot_lag_bytes{name="shop", slot="behind", instance="b"}', values: 8589934592+0x35}
      - {series: 'walpost_slot_retained_bytes{name="shop", slot="behind", instance="a"}', values: 9000000000+0x35}
      - {series: 'walpost_slot_room_bytes{name="shop", slot="behind", instance="a"}', values: 1000000000+0x35}
      - {series: 'walpost_slot_lag_bytes{name="crm", slot="held", instance="c"}', values: 0+0x35}
      - {series: 'walpost_slot_retained_bytes{name="crm", slot="held", instance="c"}', values: 6442450944+0x35}
      - {series: 'walpost_slot_room_bytes{name="crm", slot="held", instance="c"}', values: 50000000000+0x35}
    alert_rule_test:
      - alertname: WalpostSlotLagHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, name: shop, slot: behind}
            exp_annotations: {summary: Slot behind is 8GiB behind, runbook: "docs/runbook.md#walpostslotlaghigh"}
      - alertname: WalpostSlotHoldsWAL
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, name: crm, slot: held}
            exp_annotations: {summary: Slot held keeps 6GiB of WAL that it has confirmed, runbook: "docs/runbook.md#walpostslotholdswal"}
      - alertname: WalpostSlotNearlyInvalidated
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, name: shop, slot: behind}
            exp_annotations: {summary: Slot behind has 10% of max_slot_wal_keep_size left, runbook: "docs/runbook.md#walpostslotnearlyinvalidated"}

  - name: a connector that lags, and one that is taking its snapshot
    interval: 1m
    input_series:
      - {series: 'walpost_source_lag_seconds{name="shop"}', values: 120+0x12}
      - {series: 'walpost_state{kind="connector", name="shop", state="snapshotting"}', values: 0+0x12}
      - {series: 'walpost_source_lag_seconds{name="crm"}', values: 120+60x12}
      - {series: 'walpost_state{kind="connector", name="crm", state="snapshotting"}', values: 1+0x12}
    alert_rule_test:
      - alertname: WalpostSourceLagHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, name: shop}
            exp_annotations: {summary: Connector shop is 2m 0s behind its source, runbook: "docs/runbook.md#walpostsourcelaghigh"}

  - name: a sink of two copies that loses ground, and one that catches up
    interval: 1m
    input_series:
      - {series: 'walpost_sink_lag_records{name="replica", topic="t", instance="a"}', values: 60000+1000x25}
      - {series: 'walpost_sink_lag_records{name="replica", topic="t", instance="b"}', values: 60000+1000x25}
      - {series: 'walpost_sink_lag_records{name="history", topic="t", instance="a"}', values: 9000000-100000x25}
      - {series: 'walpost_sink_freshness_seconds{name="replica", connector="shop", instance="a"}', values: 5+0x25}
      - {series: 'walpost_sink_freshness_seconds{name="replica", connector="shop", instance="b"}', values: 600+0x25}
      - {series: 'walpost_sink_freshness_seconds{name="history", connector="shop", instance="a"}', values: 10+0x25}
    alert_rule_test:
      - alertname: WalpostSinkLagGrowing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, name: replica}
            exp_annotations: {summary: "Sink replica is 170k records behind, and losing ground", runbook: "docs/runbook.md#walpostsinklaggrowing"}
      - alertname: WalpostSinkStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, name: replica, connector: shop}
            exp_annotations: {summary: The target of sink replica is 10m 0s behind the source of shop, runbook: "docs/runbook.md#walpostsinkstale"}

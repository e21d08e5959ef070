# promtool test rules monitoring/prometheus/alerts.test.yml
# Each test holds series that fire beside series that must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: real empties fire; injected ones, a few, and a quiet night do not
    interval: 1m
    input_series:
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="broken", outcome="ok", injected="false"}', values: 0+800x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="broken", outcome="timeout", injected="false"}', values: 0+200x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="drill", outcome="timeout", injected="true"}', values: 0+1000x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="drill", outcome="timeout", injected="false"}', values: 0x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="few", outcome="ok", injected="false"}', values: 0+980x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="few", outcome="not_found", injected="false"}', values: 0+20x20}
      - {series: 'failsoft_lookups_total{job="failsoft", feature_view="night", outcome="not_found", injected="false"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: FailsoftEmptiesRising, eval_time: 3m, exp_alerts: []}
      - alertname: FailsoftEmptiesRising
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: failsoft, feature_view: broken, severity: warning}
            exp_annotations:
              summary: 20% of lookups of broken are empty.
              runbook_url: docs/on-call.md#empties-are-rising

  - name: an open breaker fires, even if it flaps; a blip does not
    interval: 15s
    input_series:
      - {series: 'failsoft_breaker_open{job="failsoft", store="down"}', values: 0x7 1x8 0 1x8 0x20}
      - {series: 'failsoft_breaker_open{job="failsoft", store="blip"}', values: 0x15 1 1 0x28}
    alert_rule_test:
      - {alertname: FailsoftBreakerOpen, eval_time: 2m, exp_alerts: []}
      - alertname: FailsoftBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: failsoft, store: down, severity: critical}
            exp_annotations:
              summary: The store at down does not answer.
              runbook_url: docs/on-call.md#the-breaker-is-open
      - {alertname: FailsoftBreakerOpen, eval_time: 10m, exp_alerts: []}

  - name: a node that a failover has replaced does not fire afterwards
    interval: 15s
    input_series:
      - {series: 'failsoft_breaker_open{job="failsoft", store="replaced"}', values: 0x8 1 1 1 1 stale}
    alert_rule_test:
      - {alertname: FailsoftBreakerOpen, eval_time: 4m, exp_alerts: []}
      - {alertname: FailsoftBreakerOpen, eval_time: 5m, exp_alerts: []}

  - name: an old snapshot fires; a fresh one and a view without a ttl do not
    interval: 1m
    input_series:
      - {series: 'failsoft_snapshot_age_seconds{job="failsoft", feature_view="old"}', values: 900x30}
      - {series: 'failsoft_ttl_seconds{job="failsoft", feature_view="old"}', values: 1000x30}
      - {series: 'failsoft_snapshot_age_seconds{job="failsoft", feature_view="fresh"}', values: 700x30}
      - {series: 'failsoft_ttl_seconds{job="failsoft", feature_view="fresh"}', values: 1000x30}
      - {series: 'failsoft_snapshot_age_seconds{job="failsoft", feature_view="timeless"}', values: 9000x30}
    alert_rule_test:
      - {alertname: FailsoftSnapshotCloseToTtl, eval_time: 10m, exp_alerts: []}
      - alertname: FailsoftSnapshotCloseToTtl
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: failsoft, feature_view: old, severity: warning}
            exp_annotations:
              summary: The snapshot of old is at 90% of its ttl.
              runbook_url: docs/on-call.md#rows-are-close-to-their-ttl

  - name: a store of old rows fires; some inactive entities and a few samples do not
    interval: 2m
    input_series:
      - {series: 'failsoft_row_age_ratio_bucket{job="failsoft", feature_view="old", le="0.8"}', values: 0+10x30}
      - {series: 'failsoft_row_age_ratio_count{job="failsoft", feature_view="old"}', values: 0+200x30}
      - {series: 'failsoft_row_age_ratio_bucket{job="failsoft", feature_view="some", le="0.8"}', values: 0+140x30}
      - {series: 'failsoft_row_age_ratio_count{job="failsoft", feature_view="some"}', values: 0+200x30}
      - {series: 'failsoft_row_age_ratio_bucket{job="failsoft", feature_view="night", le="0.8"}', values: 0x30}
      - {series: 'failsoft_row_age_ratio_count{job="failsoft", feature_view="night"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: FailsoftStoreCloseToTtl, eval_time: 10m, exp_alerts: []}
      - alertname: FailsoftStoreCloseToTtl
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: failsoft, feature_view: old, severity: warning}
            exp_annotations:
              summary: Most rows read from old are past 80% of their ttl.
              runbook_url: docs/on-call.md#rows-are-close-to-their-ttl

  - name: a refusal that lasts fires; one between two files of a deploy does not
    interval: 1m
    input_series:
      - {series: 'failsoft_reload_refused{job="failsoft", part="model"}', values: 1x10 0x5}
      - {series: 'failsoft_reload_refused{job="failsoft", part="snapshot"}', values: 0x6 1 1 0x7}
    alert_rule_test:
      - alertname: FailsoftReloadRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: failsoft, part: model, severity: warning}
            exp_annotations:
              summary: The model on disk was refused.
              runbook_url: docs/on-call.md#a-reload-was-refused
      - {alertname: FailsoftReloadRefused, eval_time: 12m, exp_alerts: []}

  - name: a model that fails on many rows fires; a few bad rows do not
    interval: 30s
    input_series:
      - {series: 'failsoft_model_errors_total{job="failsoft"}', values: 0+500x20}
      - {series: 'failsoft_rows_total{job="failsoft"}', values: 0+1000x20}
      - {series: 'failsoft_model_errors_total{job="few"}', values: 0+10x20}
      - {series: 'failsoft_rows_total{job="few"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: FailsoftModelFailing, eval_time: 2m, exp_alerts: []}
      - alertname: FailsoftModelFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: failsoft, severity: critical}
            exp_annotations:
              summary: The pipeline fails on 50% of rows.
              runbook_url: docs/on-call.md#the-pipeline-fails-or-hangs

  - name: steady shedding fires; one burst does not
    interval: 30s
    input_series:
      - {series: 'failsoft_shed_requests_total{job="failsoft"}', values: 0+100x20}
      - {series: 'failsoft_requests_total{job="failsoft", status="503"}', values: 0+100x20}
      - {series: 'failsoft_requests_total{job="failsoft", status="200"}', values: 0+900x20}
      - {series: 'failsoft_shed_requests_total{job="burst"}', values: 0x12 500x7}
      - {series: 'failsoft_requests_total{job="burst", status="200"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: FailsoftShedding, eval_time: 2m, exp_alerts: []}
      - alertname: FailsoftShedding
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: failsoft, severity: critical}
            exp_annotations:
              summary: 10% of requests are turned away.
              runbook_url: docs/on-call.md#requests-are-shed

  - name: a replica that is unready or gone fires; a start and another job do not
    interval: 1m
    input_series:
      - {series: 'failsoft_ready{job="failsoft", instance="unready"}', values: 0x10}
      - {series: 'up{job="failsoft", instance="unready"}', values: 1x10}
      - {series: 'up{job="failsoft", instance="gone"}', values: 0x10}
      - {series: 'failsoft_ready{job="failsoft", instance="starting"}', values: 0 1x9}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: FailsoftNotReady, eval_time: 1m, exp_alerts: []}
      - alertname: FailsoftNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: failsoft, instance: unready, severity: critical}
            exp_annotations:
              summary: unready is not ready, or cannot be scraped.
              runbook_url: docs/on-call.md#it-is-not-ready
          - exp_labels: {job: failsoft, instance: gone, severity: critical}
            exp_annotations:
              summary: gone is not ready, or cannot be scraped.
              runbook_url: docs/on-call.md#it-is-not-ready

  - name: lag past half of its limit fires, and so does a copy that cannot be written
    interval: 1m
    input_series:
      - {series: 'failsoft_snapshot_lag_seconds{job="failsoft", feature_view="behind"}', values: 600x10}
      - {series: 'failsoft_max_lag_seconds{job="failsoft", feature_view="behind"}', values: 900x10}
      - {series: 'failsoft_snapshot_lag_seconds{job="failsoft", feature_view="current"}', values: 1x10}
      - {series: 'failsoft_max_lag_seconds{job="failsoft", feature_view="current"}', values: 900x10}
      - {series: 'failsoft_snapshot_lag_seconds{job="failsoft", feature_view="unlimited"}', values: 9000x10}
      - {series: 'failsoft_live_copy_failing{job="failsoft"}', values: 0x10}
      - {series: 'failsoft_live_copy_failing{job="full"}', values: 1x10}
    alert_rule_test:
      - {alertname: FailsoftSnapshotLagging, eval_time: 3m, exp_alerts: []}
      - alertname: FailsoftSnapshotLagging
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: failsoft, feature_view: behind, severity: warning}
            exp_annotations:
              summary: The snapshot of behind is falling behind the store.
              runbook_url: docs/on-call.md#the-snapshot-lags
          - exp_labels: {job: full, severity: warning}
            exp_annotations:
              summary: The snapshot of every view is falling behind the store.
              runbook_url: docs/on-call.md#the-snapshot-lags

  - name: lost rows fire; a loss that a materialization soon ends does not
    interval: 1m
    input_series:
      - {series: 'failsoft_lost_rows{job="failsoft", feature_view="lost"}', values: 30x10}
      - {series: 'failsoft_outdated_rows{job="failsoft", feature_view="lost"}', values: 10x10}
      - {series: 'failsoft_lost_rows{job="failsoft", feature_view="refilled"}', values: 0x3 30 0x6}
      - {series: 'failsoft_outdated_rows{job="failsoft", feature_view="refilled"}', values: 0x10}
    alert_rule_test:
      - {alertname: FailsoftStoreLostRows, eval_time: 1m, exp_alerts: []}
      - alertname: FailsoftStoreLostRows
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: failsoft, feature_view: lost, severity: warning}
            exp_annotations:
              summary: The store has lost 40 rows of lost, or their latest version.
              runbook_url: docs/on-call.md#the-store-has-lost-rows

  - name: no target at all fires; one that is down is left to FailsoftNotReady
    interval: 1m
    input_series:
      - {series: 'failsoft_ready{job="failsoft", instance="last"}', values: 1x4 stale}
      - {series: 'up{job="failsoft", instance="last"}', values: 1x4 0x4 stale}
      - {series: 'up{job="other", instance="other"}', values: 1x15}
    alert_rule_test:
      - {alertname: FailsoftAbsent, eval_time: 4m, exp_alerts: []}
      - {alertname: FailsoftAbsent, eval_time: 9m, exp_alerts: []}
      - alertname: FailsoftAbsent
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus finds no replica of failsoft.
              runbook_url: docs/on-call.md#it-is-not-ready

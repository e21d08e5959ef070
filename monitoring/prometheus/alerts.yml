# Each alert adds up a job's replicas, unless its cause lies in one of them.
groups:
  - name: failsoft
    rules:
      - alert: FailsoftEmptiesRising
        # Injected empties are left out. The count keeps one new customer on a quiet night quiet.
        expr: |
          sum by (job, feature_view) (rate(failsoft_lookups_total{outcome!="ok", injected="false"}[5m]))
            / sum by (job, feature_view) (rate(failsoft_lookups_total[5m])) > 0.05
          and
          sum by (job, feature_view) (increase(failsoft_lookups_total{outcome!="ok", injected="false"}[5m])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of lookups of {{ $labels.feature_view }} are empty."
          runbook_url: docs/on-call.md#empties-are-rising

      - alert: FailsoftBreakerOpen
        # An average, so that a breaker that closes for one scrape does not start the clock again.
        # `and` leaves out a node or a replica that has gone, whose average would go on rising.
        expr: |
          max by (job, store) (avg_over_time(failsoft_breaker_open[2m]) and failsoft_breaker_open) > 0.5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store at {{ $labels.store }} does not answer."
          runbook_url: docs/on-call.md#the-breaker-is-open

      - alert: FailsoftSnapshotCloseToTtl
        expr: max by (job, feature_view) (failsoft_snapshot_age_seconds / failsoft_ttl_seconds) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The snapshot of {{ $labels.feature_view }} is at {{ $value | humanizePercentage }} of its ttl."
          runbook_url: docs/on-call.md#rows-are-close-to-their-ttl

      - alert: FailsoftStoreCloseToTtl
        # Most rows must be old: every store has some entities that have long been inactive.
        expr: |
          sum by (job, feature_view) (rate(failsoft_row_age_ratio_bucket{le="0.8"}[30m]))
            / sum by (job, feature_view) (rate(failsoft_row_age_ratio_count[30m])) < 0.5
          and
          sum by (job, feature_view) (increase(failsoft_row_age_ratio_count[30m])) >= 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most rows read from {{ $labels.feature_view }} are past 80% of their ttl."
          runbook_url: docs/on-call.md#rows-are-close-to-their-ttl

      - alert: FailsoftSnapshotLagging
        expr: |
          max by (job, feature_view) (failsoft_snapshot_lag_seconds / failsoft_max_lag_seconds) > 0.5
          or max by (job) (failsoft_live_copy_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The snapshot of {{ or $labels.feature_view "every view" }} is falling behind the store.'
          runbook_url: docs/on-call.md#the-snapshot-lags

      - alert: FailsoftStoreLostRows
        expr: max by (job, feature_view) (failsoft_lost_rows + failsoft_outdated_rows) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The store has lost {{ $value }} rows of {{ $labels.feature_view }}, or their latest version."
          runbook_url: docs/on-call.md#the-store-has-lost-rows

      - alert: FailsoftReloadRefused
        expr: max by (job, part) (failsoft_reload_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.part }} on disk was refused."
          runbook_url: docs/on-call.md#a-reload-was-refused

      - alert: FailsoftModelFailing
        expr: |
          sum by (job) (rate(failsoft_model_errors_total[2m]))
            / sum by (job) (rate(failsoft_rows_total[2m])) > 0.05
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The pipeline fails on {{ $value | humanizePercentage }} of rows."
          runbook_url: docs/on-call.md#the-pipeline-fails-or-hangs

      - alert: FailsoftShedding
        expr: |
          sum by (job) (rate(failsoft_shed_requests_total[2m]))
            / sum by (job) (rate(failsoft_requests_total[2m])) > 0.01
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are turned away."
          runbook_url: docs/on-call.md#requests-are-shed

      - alert: FailsoftNotReady
        # A replica that cannot be scraped has no metrics, so only its job's name finds it.
        expr: min by (job, instance) (failsoft_ready or up{job=~".*failsoft.*"} == 0) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready, or cannot be scraped."
          runbook_url: docs/on-call.md#it-is-not-ready

      - alert: FailsoftAbsent
        # With service discovery, a replica that is gone leaves no target to be down.
        expr: absent(failsoft_ready) unless on () up{job=~".*failsoft.*"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus finds no replica of failsoft."
          runbook_url: docs/on-call.md#it-is-not-ready

# Prometheus rules for a clicklift service. Check them with `promtool test rules rules_test.yaml`.
#
# Every replica reports the workspace's verdicts, so those rules take `max without (instance, pod)` and fire once.
# The ages suit an hourly monitor and hourly counters.
groups:
  - name: clicklift-model
    rules:
      - alert: ClickliftCalibrationShifted
        expr: |
          max without (instance, pod) (
            clicklift_calibration_alert{column=""} == 1
            unless ignoring (version) clicklift_tracking_fault == 1
          )
        labels: {severity: critical}
        annotations:
          summary: Predicted CTRs no longer match clicks
          description: Open `clicklift dashboard`. If the drift lasts, the monitor starts a training run.

      - alert: ClickliftSliceShifted
        expr: |
          max without (instance, pod) (
            clicklift_calibration_alert{column!=""} == 1
            unless ignoring (column, value) clicklift_calibration_alert{column=""} == 1
            unless ignoring (version, column, value) clicklift_tracking_fault == 1
          )
        labels: {severity: warning}
        annotations:
          summary: Predicted CTRs no longer match clicks in one slice
          description: The labels `column` and `value` name it. Check its pages and its tracking first.

      - alert: ClickliftTrackingFault
        expr: max without (instance, pod) (clicklift_tracking_fault) == 1
        labels: {severity: critical}
        annotations:
          summary: Most impressions or clicks are no longer reported
          description: Check what calls /feedback. No training starts, and `clicklift monitor` gives the range to exclude.

      - alert: ClickliftMonitorSilent
        expr: time() - (max without (instance, pod) (clicklift_monitor_last_check_timestamp_seconds) > 0) > 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: The monitor has not run for three hours
          description: Its verdicts are out of date. Check the schedule of `clicklift monitor`.

      - alert: ClickliftMonitorNeverRan
        expr: max without (instance, pod) (clicklift_monitor_last_check_timestamp_seconds) == 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: A model is served, but has never been monitored
          description: Run `clicklift monitor` every hour.

      - alert: ClickliftCountersStale
        expr: max without (instance, pod) (clicklift_counters_age_seconds) > 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The live counters are over three hours old
          description: CTRs no longer follow new clicks. Check the hourly job that advances the counters.

  - name: clicklift-service
    rules:
      - alert: ClickliftMetricsAbsent
        expr: absent(clicklift_monitor_last_check_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No clicklift service is being scraped, or none can read its workspace
          description: None of the other alerts can fire.

      - alert: ClickliftSwapFailed
        expr: clicklift_swap_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A new bundle or catalogue cannot be loaded
          description: The service goes on with the old one. Its log gives the cause.

      - alert: ClickliftOnlineStoreDown
        expr: sum without (instance, pod) (rate(clicklift_degraded_requests_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests are answered without the query's and the user's counters
          description: The online store cannot be reached.

      - alert: ClickliftServedLogDropping
        expr: sum without (instance, pod) (increase(clicklift_served_log_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Replies are missing from the served log
          description: The workspace cannot be written fast enough. Check it, and feedback.buffer_mb.

      - alert: ClickliftErrors
        expr: |
          sum without (instance, pod, status) (rate(clicklift_requests_total{status=~"5.."}[5m]))
          / sum without (instance, pod, status) (rate(clicklift_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of an endpoint's requests fail
          description: The service's log gives the cause.

      - alert: ClickliftSlow
        expr: |
          histogram_quantile(0.99, sum without (instance, pod) (
            rate(clicklift_stage_seconds_bucket{stage="total", endpoint!~".*feedback"}[5m])
          )) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An endpoint's 99th percentile is over 50 ms
          description: The other stages of clicklift_stage_seconds show where the time goes.

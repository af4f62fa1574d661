# Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'clicklift_monitor_last_check_timestamp_seconds{instance="a"}', values: 60+60x300}
      - {series: 'clicklift_calibration_alert{instance="a",version="1"}', values: 0x300}
      - {series: 'clicklift_tracking_fault{instance="a"}', values: 0x300}
      - {series: 'clicklift_counters_age_seconds{instance="a"}', values: 5400x300}
      - {series: 'clicklift_swap_failed{instance="a"}', values: 0x300}
      - {series: 'clicklift_degraded_requests_total{instance="a"}', values: 7x300}
      - {series: 'clicklift_served_log_dropped_total{instance="a"}', values: 7x300}
      - {series: 'clicklift_requests_total{instance="a",endpoint="/rank",status="200"}', values: 0+1000x300}
      - {series: 'clicklift_requests_total{instance="a",endpoint="/rank",status="400"}', values: 0+100x300}
      - {series: 'clicklift_requests_total{instance="a",endpoint="/rank",status="500"}', values: 0+1x300}
      - {series: 'clicklift_stage_seconds_bucket{endpoint="/rank",stage="total",le="0.02"}', values: 0+999x300}
      - {series: 'clicklift_stage_seconds_bucket{endpoint="/rank",stage="total",le="+Inf"}', values: 0+1000x300}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5h, exp_samples: []}

  - name: a slice, then all traffic, then a fault, each once for two replicas
    interval: 1m
    input_series:
      - {series: 'clicklift_monitor_last_check_timestamp_seconds{instance="a"}', values: 60+60x30}
      - {series: 'clicklift_calibration_alert{instance="a",version="2",column="site",value="news"}', values: 1x30}
      - {series: 'clicklift_calibration_alert{instance="b",version="2",column="site",value="news"}', values: 1x30}
      - {series: 'clicklift_calibration_alert{instance="a",version="2"}', values: 0x9 1x20}
      - {series: 'clicklift_calibration_alert{instance="b",version="2"}', values: 0x9 1x20}
      - {series: 'clicklift_tracking_fault{instance="a"}', values: 0x19 1x10}
      - {series: 'clicklift_tracking_fault{instance="b"}', values: 0x19 1x10}
    promql_expr_test:
      - expr: &firing count by (alertname, value) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ClickliftSliceShifted",value="news"}', value: 1}]
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ClickliftCalibrationShifted"}', value: 1}]
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="ClickliftTrackingFault"}', value: 1}]

  - name: the hourly jobs stop
    interval: 1m
    input_series:
      - {series: 'clicklift_monitor_last_check_timestamp_seconds{instance="a"}', values: 60x240}
      - {series: 'clicklift_counters_age_seconds{instance="a"}', values: 0+60x240}
    promql_expr_test:
      - {expr: *firing, eval_time: 3h, exp_samples: []}
      - expr: *firing
        eval_time: 3h20m
        exp_samples:
          - {labels: '{alertname="ClickliftMonitorSilent"}', value: 1}
          - {labels: '{alertname="ClickliftCountersStale"}', value: 1}

  - name: the monitor was never scheduled
    interval: 1m
    input_series:
      - {series: 'clicklift_monitor_last_check_timestamp_seconds{instance="a"}', values: 0x240}
    promql_expr_test:
      - {expr: *firing, eval_time: 2h, exp_samples: []}
      - expr: *firing
        eval_time: 4h
        exp_samples: [{labels: '{alertname="ClickliftMonitorNeverRan"}', value: 1}]

  - name: nothing is scraped
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ClickliftMetricsAbsent"}', value: 1}]

  - name: the service is unwell
    interval: 1m
    input_series:
      - {series: 'clicklift_monitor_last_check_timestamp_seconds{instance="a"}', values: 60+60x30}
      - {series: 'clicklift_swap_failed{instance="a"}', values: 1x30}
      - {series: 'clicklift_degraded_requests_total{instance="a"}', values: 0+5x30}
      - {series: 'clicklift_served_log_dropped_total{instance="a"}', values: 0x9 3x20}
      - {series: 'clicklift_requests_total{instance="a",endpoint="/rank",status="200"}', values: 0+1000x30}
      - {series: 'clicklift_requests_total{instance="a",endpoint="/rank",status="503"}', values: 0+20x30}
      - {series: 'clicklift_stage_seconds_bucket{endpoint="/rank",stage="total",le="0.05"}', values: 0+950x30}
      - {series: 'clicklift_stage_seconds_bucket{endpoint="/rank",stage="total",le="0.1"}', values: 0+1000x30}
      - {series: 'clicklift_stage_seconds_bucket{endpoint="/rank",stage="total",le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ClickliftSwapFailed"}', value: 1}
          - {labels: '{alertname="ClickliftOnlineStoreDown"}', value: 1}
          - {labels: '{alertname="ClickliftServedLogDropping"}', value: 1}
          - {labels: '{alertname="ClickliftErrors"}', value: 1}
          - {labels: '{alertname="ClickliftSlow"}', value: 1}

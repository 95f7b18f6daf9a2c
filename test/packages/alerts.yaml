# Cases for `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - name: a healthy pair, then one whose second range is not taken up
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x20}
      - {series: 'flyball_ranges{instance="a", controller="job-controller"}', values: 2+0x20}
      - {series: 'flyball_ranges_held{instance="a", controller="job-controller"}', values: 1+0x20}
      - {series: 'flyball_ranges_held{instance="b", controller="job-controller"}', values: 1+0x10 0+0x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="FlyballControllerNotRunning", controller="job-controller"}', value: 1}]
  - name: a whole slice goes, and another tells of it
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x30}
      - {series: 'flyball_ranges_unheld{instance="a", controller="job-controller"}', values: 0+0x10 1+0x19}
      - {series: 'flyball_ranges{instance="b", controller="job-controller"}', values: 1+0x10 stale}
      - {series: 'flyball_ranges_held{instance="b", controller="job-controller"}', values: 1+0x10 stale}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="FlyballControllerNotRunning", controller="job-controller"}', value: 1}]
  - name: a hand-over that one scrape catches
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x10}
      - {series: 'flyball_ranges_unheld{instance="a", controller="job-controller"}', values: 0 0 1 0+0x7}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[10m])', eval_time: 10m, exp_samples: []}
  - name: controllers of the incumbent's go missing
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x20}
      - {series: 'flyball_incumbent_controllers_missing{instance="a", lease="kube-system/kube-controller-manager"}', values: 0+0x10 3+0x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, lease) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{alertname="FlyballControllersMissing", lease="kube-system/kube-controller-manager"}', value: 1}]
  - name: every process goes
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x10 stale}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{alertname="FlyballAbsent"}', value: 1}]
  - name: a first panic, and a second much later
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x60}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="panic"}', values: _x10 1+0x39 2+0x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="FlyballSyncPanics", controller="c"}', value: 1}]
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 52m
        exp_samples: [{labels: '{alertname="FlyballSyncPanics", controller="c"}', value: 1}]
  - name: a failed scrape long after a panic
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x60}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="panic"}', values: 1+0x29 stale 1+0x29}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[40m])', eval_time: 60m, exp_samples: []}
  - name: a panic, a restart, and another panic
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+0x60}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="panic"}', values: 1+0x29 stale 0+0x9 1+0x19}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 42m
        exp_samples: [{labels: '{alertname="FlyballSyncPanics", controller="c"}', value: 1}]
  - name: everything else that can go wrong
    interval: 1m
    input_series:
      - {series: 'flyball_leases_lost_total{instance="a"}', values: 0+1x30}
      - {series: 'flyball_degraded{instance="a", controller="c"}', values: 1+0x30}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="ok"}', values: 0+10x30}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="error"}', values: 0+10x30}
      - {series: 'flyball_syncs_total{instance="a", controller="c", result="panic"}', values: 0+1x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="a", name="q", le="10"}', values: 0+1x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{instance="a", name="q", le="+Inf"}', values: 0+9x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: [{labels: "{}", value: 5}]}
      - {expr: 'count(ALERTS{alertstate="firing", alertname="FlyballAbsent"})', eval_time: 45m, exp_samples: [{labels: "{}", value: 1}]}

# Prometheus rules. They take all the flyball processes that one Prometheus scrapes to be of one cluster.
groups:
  - name: flyball
    rules:
      - alert: FlyballAbsent
        expr: absent(flyball_leases_lost_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No flyball process is being scraped.
      - alert: FlyballControllerNotRunning
        # The first half tells of a slice that is gone, through the others. The second, of a controller that has no claim yet.
        expr: max by (controller) (flyball_ranges_unheld) > 0 or sum by (controller) (flyball_ranges_held) < max by (controller) (flyball_ranges)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nobody runs all or part of {{ $labels.controller }}. `flyball status` says why.
      - alert: FlyballControllersMissing
        expr: max by (lease) (flyball_incumbent_controllers_missing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: flyball cannot do all the work of the program whose Lease is {{ $labels.lease }}. `flyball status` names what is missing.
      - alert: FlyballDegraded
        expr: max by (controller) (flyball_degraded) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: There is something that {{ $labels.controller }} cannot serve. `flyball status` names it.
      - alert: FlyballSyncsFail
        expr: sum by (controller) (rate(flyball_syncs_total{result="error"}[5m])) > 0.1 * sum by (controller) (rate(flyball_syncs_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the syncs of {{ $labels.controller }} fail. Its log names the objects.
      - alert: FlyballSyncPanics
        # A panic before a process's first scrape is no increase. A series is new only if it has been absent for an hour, since a scrape can fail.
        expr: >-
          sum by (controller) (
            increase(flyball_syncs_total{result="panic"}[15m]) > 0
            or (flyball_syncs_total{result="panic"} > 0 unless last_over_time(flyball_syncs_total{result="panic"}[1h] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: A sync of {{ $labels.controller }} panicked, which is a bug. The log has the stack.
      - alert: FlyballLosesItsLease
        expr: increase(flyball_leases_lost_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its Lease: it is short of CPU, or the API server is slow."
      - alert: FlyballQueueIsSlow
        expr: histogram_quantile(0.9, sum by (name, le) (rate(workqueue_queue_duration_seconds_bucket[5m]) and on (instance) flyball_leases_lost_total)) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work waits over 10 s in the queue {{ $labels.name }}. Consider more shards.

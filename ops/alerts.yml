# Prometheus alert rules. docs/operations.md lists the response to each alert.
groups:
  - name: medroute
    rules:
      - alert: MedrouteDown
        expr: up{job="medroute"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} can't be scraped"}

      - alert: MedrouteErrors
        expr: >
          sum by (instance) (rate(medroute_requests_total{status=~"5.."}[5m]))
          / sum by (instance) (rate(medroute_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 1% of requests fail}

      - alert: MedrouteNobodyEligible
        expr: medroute_eligible_doctors == 0 and max_over_time(medroute_eligible_doctors[1d]) > 0
        for: 15m
        labels: {severity: page}
        annotations: {summary: Every doctor is away or full}

      - alert: MedrouteTaskFailing
        expr: medroute_task_failing{task=~"store|roster|integrity|expiry|.*erasure"} == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The {{ $labels.task }} task of {{ $labels.instance }} is failing"}

      - alert: MedrouteSlow
        expr: >
          histogram_quantile(0.95, sum by (instance, route, le)
          (rate(medroute_request_seconds_bucket{route=~"POST .*"}[5m]))) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One in 20 of {{ $labels.route }} takes over half a second"}

      - alert: MedrouteBuildNotPublished
        expr: max by (outcome) (medroute_last_build{outcome=~"refused|failed"}) == 1
        labels: {severity: ticket}
        annotations: {summary: "The last build ended as {{ $labels.outcome }}"}

      - alert: MedrouteBuildStuck
        expr: max(medroute_last_build{outcome="running"}) * max(medroute_last_build_age_seconds) > 6 * 3600
        labels: {severity: ticket}
        annotations: {summary: A build began 6 hours ago and has not ended}

      - alert: MedrouteBackupOld
        expr: min(medroute_backup_age_seconds) > 36 * 3600 or absent(medroute_backup_age_seconds)
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: The store has no backup from the last 36 hours}

      - alert: MedrouteNearLimit
        expr: max by (table) (medroute_limit_usage) > 0.8
        labels: {severity: ticket}
        annotations: {summary: "The store is near its limit of {{ $labels.table }}"}

      - alert: MedrouteRateJump
        expr: >
          (
            sum by (decision, value) (rate(medroute_decisions_total{value=~"true|duplicate"}[1h]))
            / on (decision) group_left sum by (decision) (rate(medroute_decisions_total[1h]))
            -
            sum by (decision, value) (rate(medroute_decisions_total{value=~"true|duplicate"}[1d] offset 1h))
            / on (decision) group_left sum by (decision) (rate(medroute_decisions_total[1d] offset 1h))
          ) > 0.15
          and on (decision) sum by (decision) (increase(medroute_decisions_total[1h])) >= 30
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The rate of {{ $labels.decision }} has jumped"}

      - alert: MedrouteSnapshotNotTakenUp
        expr: medroute_snapshot_is_active == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is not serving the active snapshot"}

      - alert: MedrouteSnapshotOld
        expr: medroute_snapshot_age_seconds > 36 * 3600
        labels: {severity: ticket}
        annotations: {summary: The snapshot served is over 36 hours old}

      - alert: MedrouteExportStale
        expr: medroute_newest_consultation_age_seconds > 3 * 24 * 3600
        labels: {severity: ticket}
        annotations: {summary: The newest consultation indexed is over 3 days old}

      - alert: MedrouteLeftTheGpu
        expr: >
          medroute_info{device="cpu"}
          and on (instance) max_over_time(medroute_info{device="cuda"}[1d])
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} has fallen back from the GPU to the CPU"}

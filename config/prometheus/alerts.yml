# `increase` extrapolates, so "twice" is written as "over 1.5".
groups:
  - name: keepwarm
    rules:
      # A few new conversations are cold by nature, so it takes many tokens over several turns.
      - alert: KeepwarmHitRateCollapsed
        expr: |
          sum by (instance, backend, model) (increase(keepwarm_cached_tokens_total{purpose="client"}[30m]))
            / sum by (instance, backend, model) (increase(keepwarm_prompt_tokens_total{purpose="client"}[30m])) < 0.5
          and sum by (instance, backend, model) (increase(keepwarm_prompt_tokens_total{purpose="client"}[30m])) > 50000
          and sum by (instance, backend, model) (increase(keepwarm_requests_total{outcome="complete"}[30m])) > 4.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of prompt tokens are cached on {{ $labels.backend }}."
          description: "`keepwarm stats --since 30m` gives the reasons, and `keepwarm doctor` checks the engine."

      # Long enough for a large model to load again.
      - alert: KeepwarmBackendDown
        expr: keepwarm_backend_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The backend {{ $labels.backend }} does not answer."
          description: "keepwarm's log says why."

      - alert: KeepwarmDown
        expr: up{job="keepwarm"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "keepwarm at {{ $labels.instance }} cannot be scraped."
          description: "Start it with `keepwarm serve`. A 403 means that `server.allowed_hosts` lacks that name."

      # A restore is rejected if the file is missing or damaged, or if the engine then reads the prompt anyway.
      - alert: KeepwarmRestoresGainNothing
        expr: |
          sum by (instance, backend, model) (increase(keepwarm_snapshot_operations_total{operation="rejected"}[1h])) > 1.5
          and 2 * sum by (instance, backend, model) (increase(keepwarm_snapshot_operations_total{operation="rejected"}[1h]))
            >= sum by (instance, backend, model) (increase(keepwarm_snapshot_operations_total{operation="restore"}[1h]))
        labels:
          severity: warning
        annotations:
          summary: "Half or more of the restores on {{ $labels.backend }} spare no reading."
          description: "`keepwarm doctor` tests a save and a restore. See that nothing cleans the --slot-save-path."

      - alert: KeepwarmCompactionFailing
        expr: increase(keepwarm_fold_failures_total[30m]) > 1.5
        labels:
          severity: warning
        annotations:
          summary: "Compaction has failed repeatedly."
          description: "`::status` gives the last reason. Often `compaction.summary_tokens` or `.timeout` is too low."

      - alert: KeepwarmStoreFailing
        expr: increase(keepwarm_store_errors_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "keepwarm cannot write its database, so turns are not being recorded."
          description: "See that the data directory's disk has room."

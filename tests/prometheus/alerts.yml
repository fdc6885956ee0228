# For `promtool test rules`. Each alert fires for its fault, and not for the harmless cases beside it.
rule_files:
  - ../../config/prometheus/alerts.yml

tests:
  - name: the hit rate
    interval: 1m
    input_series:
      - { series: 'keepwarm_prompt_tokens_total{backend="cold", purpose="client"}', values: 0+10000x40 }
      - { series: 'keepwarm_cached_tokens_total{backend="cold", purpose="client"}', values: 0+1000x40 }
      - { series: 'keepwarm_requests_total{backend="cold", outcome="complete"}', values: 0+1x40 }
      # Much warming, which is never cached, does not count against the clients.
      - { series: 'keepwarm_prompt_tokens_total{backend="warm", purpose="client"}', values: 0+10000x40 }
      - { series: 'keepwarm_cached_tokens_total{backend="warm", purpose="client"}', values: 0+9000x40 }
      - { series: 'keepwarm_prompt_tokens_total{backend="warm", purpose="warm"}', values: 0+90000x40 }
      - { series: 'keepwarm_requests_total{backend="warm", outcome="complete"}', values: 0+1x40 }
      - { series: 'keepwarm_prompt_tokens_total{backend="one-long-opening", purpose="client"}', values: 0x20 90000x20 }
      - { series: 'keepwarm_cached_tokens_total{backend="one-long-opening", purpose="client"}', values: 0x40 }
      - { series: 'keepwarm_requests_total{backend="one-long-opening", outcome="complete"}', values: 0x20 1x20 }
      - { series: 'keepwarm_prompt_tokens_total{backend="only-titles", purpose="client"}', values: 0+300x40 }
      - { series: 'keepwarm_cached_tokens_total{backend="only-titles", purpose="client"}', values: 0x40 }
      - { series: 'keepwarm_requests_total{backend="only-titles", outcome="complete"}', values: 0+1x40 }
    alert_rule_test:
      - eval_time: 40m
        alertname: KeepwarmHitRateCollapsed
        exp_alerts:
          - exp_labels: { severity: warning, backend: cold }
            exp_annotations:
              summary: Only 10% of prompt tokens are cached on cold.
              description: "`keepwarm stats --since 30m` gives the reasons, and `keepwarm doctor` checks the engine."

  - name: outages
    interval: 1m
    input_series:
      - { series: 'keepwarm_backend_up{backend="gone"}', values: 1 0x10 }
      - { series: 'keepwarm_backend_up{backend="restarting"}', values: 1x7 0x2 }
      - { series: 'up{job="keepwarm", instance="box:8090"}', values: 1 0x10 }
      - { series: 'up{job="other", instance="box:9100"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: KeepwarmBackendDown
        exp_alerts:
          - exp_labels: { severity: critical, backend: gone }
            exp_annotations:
              summary: The backend gone does not answer.
              description: keepwarm's log says why.
      - eval_time: 10m
        alertname: KeepwarmDown
        exp_alerts:
          - exp_labels: { severity: critical, job: keepwarm, instance: "box:8090" }
            exp_annotations:
              summary: keepwarm at box:8090 cannot be scraped.
              description: Start it with `keepwarm serve`. A 403 means that `server.allowed_hosts` lacks that name.

  - name: restores
    interval: 1m
    input_series:
      - { series: 'keepwarm_snapshot_operations_total{backend="useless", operation="restore"}', values: 0x30 3x30 }
      - { series: 'keepwarm_snapshot_operations_total{backend="useless", operation="rejected"}', values: 0x30 3x30 }
      - { series: 'keepwarm_snapshot_operations_total{backend="mostly-good", operation="restore"}', values: 0+1x60 }
      - { series: 'keepwarm_snapshot_operations_total{backend="mostly-good", operation="rejected"}', values: 0x30 3x30 }
      - { series: 'keepwarm_snapshot_operations_total{backend="once", operation="restore"}', values: 0x30 1x30 }
      - { series: 'keepwarm_snapshot_operations_total{backend="once", operation="rejected"}', values: 0x30 1x30 }
    alert_rule_test:
      - eval_time: 60m
        alertname: KeepwarmRestoresGainNothing
        exp_alerts:
          - exp_labels: { severity: warning, backend: useless }
            exp_annotations:
              summary: Half or more of the restores on useless spare no reading.
              description: "`keepwarm doctor` tests a save and a restore. See that nothing cleans the --slot-save-path."

  - name: compaction and the store
    interval: 1m
    input_series:
      - { series: 'keepwarm_fold_failures_total{instance="twice"}', values: 0x10 1x10 2x60 }
      - { series: 'keepwarm_fold_failures_total{instance="once"}', values: 0x10 1x70 }
      - { series: 'keepwarm_store_errors_total{instance="full"}', values: 0x20 1x60 }
      - { series: 'keepwarm_store_errors_total{instance="fine"}', values: 0x80 }
    alert_rule_test:
      - eval_time: 30m
        alertname: KeepwarmCompactionFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: twice }
            exp_annotations:
              summary: Compaction has failed repeatedly.
              description: "`::status` gives the last reason. Often `compaction.summary_tokens` or `.timeout` is too low."
      - { eval_time: 70m, alertname: KeepwarmCompactionFailing, exp_alerts: [] }
      - eval_time: 30m
        alertname: KeepwarmStoreFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: full }
            exp_annotations:
              summary: keepwarm cannot write its database, so turns are not being recorded.
              description: See that the data directory's disk has room.

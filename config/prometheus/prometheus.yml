# Run it as it is, with `prometheus --config.file prometheus.yml`, or copy these entries into your own.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The rule KeepwarmDown looks for this job's name. A host name here must be in keepwarm's `server.allowed_hosts`.
  - job_name: keepwarm
    # If keepwarm has API keys:
    # authorization:
    #   credentials_file: keepwarm.key
    static_configs:
      - targets: ["127.0.0.1:8090"]

global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: muster
    static_configs:
      - targets: ["198.18.2.11:9180", "198.18.2.12:9180"]

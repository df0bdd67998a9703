# For `promtool test rules`: each alert fires for a server that has its fault, and for no other.
rule_files: [../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="kvgroup",instance="well"}', values: 1+0x20 }
      - { series: 'up{job="kvgroup",instance="ill"}', values: 0+0x20 }
      - { series: 'kv_healthy{instance="well"}', values: 1+0x20 }
      - { series: 'kv_healthy{instance="ill"}', values: 0+0x20 }
      - { series: 'kv_queue_depth{instance="well"}', values: 5+0x20 }
      - { series: 'kv_queue_depth{instance="idle"}', values: 0+0x20 }
      - { series: 'kv_queue_depth{instance="ill"}', values: 5+0x20 }
      - { series: 'kv_queue_wait_seconds_count{instance="well"}', values: 0+9x20 }
      - { series: 'kv_queue_wait_seconds_count{instance="idle"}', values: 9+0x20 }
      - { series: 'kv_queue_wait_seconds_count{instance="ill"}', values: 9+0x20 }
      - { series: 'kv_max_memory_bytes{instance="well"}', values: 100+0x20 }
      - { series: 'kv_max_memory_bytes{instance="ill"}', values: 100+0x20 }
      - { series: 'kv_memory_bytes{instance="well"}', values: 80+0x20 }
      - { series: 'kv_memory_bytes{instance="ill"}', values: 90+0x20 }
      - { series: 'kv_disk_capacity_bytes{instance="well"}', values: 300+0x20 }
      - { series: 'kv_disk_capacity_bytes{instance="ill"}', values: 300+0x20 }
      - { series: 'kv_housekeeping_failures_total{instance="well"}', values: 1+0x20 }
      - { series: 'kv_housekeeping_failures_total{instance="ill"}', values: 0+0x10 1+0x9 }
      - { series: 'kv_shed_writes_total{instance="well"}', values: 0+0x16 50+0x3 }
      - { series: 'kv_shed_writes_total{instance="ill"}', values: 0+50x20 }
      - { series: 'kv_sync_seconds_bucket{instance="well",le="0.4096"}', values: 0+100x20 }
      - { series: 'kv_sync_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x20 }
      - { series: 'kv_sync_seconds_bucket{instance="ill",le="0.4096"}', values: 0+90x20 }
      - { series: 'kv_sync_seconds_bucket{instance="ill",le="0.8192"}', values: 0+100x20 }
      - { series: 'kv_sync_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x20 }
      - { series: 'kv_certificate_expiry_timestamp_seconds{instance="well"}', values: 700000+0x20 }
      - { series: 'kv_certificate_expiry_timestamp_seconds{instance="ill"}', values: 600000+0x20 }
      - { series: 'kv_archive_lag_seconds{instance="well"}', values: 1+0x20 }
      - { series: 'kv_archive_lag_seconds{instance="ill"}', values: 0+60x20 }
      - { series: 'kv_archive_error{instance="well"}', values: 0+0x18 1+0x1 }
      - { series: 'kv_archive_error{instance="ill"}', values: 1+0x20 }
      - { series: 'kv_archive_fenced{instance="well"}', values: 0+0x20 }
      - { series: 'kv_archive_fenced{instance="ill"}', values: 0+0x19 1 }
      - { series: 'kv_archive_owner{job="well",instance="well"}', values: 1+0x20 }
      - { series: 'kv_archive_owner{job="well",instance="standby"}', values: 0+0x20 }
      - { series: 'kv_archive_owner{job="ill",instance="ill"}', values: 0+0x20 }
      - { series: 'kv_standbys{instance="well"}', values: 1+0x20 }
      - { series: 'kv_standbys{instance="ill"}', values: 0+0x20 }
      - { series: 'kv_standby_lag_seconds{instance="well"}', values: 1+0x20 }
      - { series: 'kv_standby_lag_seconds{instance="ill"}', values: 0+60x20 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing",instance!="ill",job!="ill"}
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="KvgroupDown"}', value: 1 }
          - { labels: '{alertname="KvgroupRefusesWrites"}', value: 1 }
          - { labels: '{alertname="KvgroupWritesStuck"}', value: 1 }
          - { labels: '{alertname="KvgroupMemoryNearlyFull"}', value: 1 }
          - { labels: '{alertname="KvgroupDiskNearlyFull"}', value: 1 }
          - { labels: '{alertname="KvgroupHousekeepingFails"}', value: 1 }
          - { labels: '{alertname="KvgroupOverloaded"}', value: 1 }
          - { labels: '{alertname="KvgroupSlowSyncs"}', value: 1 }
          - { labels: '{alertname="KvgroupCertificateExpires"}', value: 1 }
          - { labels: '{alertname="KvgroupArchiveBehind"}', value: 1 }
          - { labels: '{alertname="KvgroupArchiveFails"}', value: 1 }
          - { labels: '{alertname="KvgroupFenced"}', value: 1 }
          - { labels: '{alertname="KvgroupNoOwner"}', value: 1 }
          - { labels: '{alertname="KvgroupNoStandby"}', value: 1 }
          - { labels: '{alertname="KvgroupStandbyBehind"}', value: 1 }

# Alerting rules for Prometheus. They expect the scrape job to be named kvgroup.
groups:
  - name: kvgroup
    rules:
      - alert: KvgroupDown
        expr: up{job="kvgroup"} == 0 or absent(up{job="kvgroup"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The server cannot be scraped.
          description: Read its log. If it is running, check the token that Prometheus sends.

      - alert: KvgroupRefusesWrites
        expr: kv_healthy == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot store writes."
          description: kvctl health names the cause, and docs/operations.md the cure.

      # A sync that never returns is in no histogram, and leaves the health at ok.
      - alert: KvgroupWritesStuck
        expr: kv_queue_depth > 0 and increase(kv_queue_wait_seconds_count[2m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Writes are waiting on {{ $labels.instance }}, and none is being stored.
          description: The disk hangs. Read the kernel's log.

      - alert: KvgroupMemoryNearlyFull
        expr: kv_memory_bytes / kv_max_memory_bytes > 0.85
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of --max-memory."
          description: Delete keys, truncate logs, or restart with more memory.

      # The data may fill a third. Its size in memory stands for it, which errs on the early side for
      # small keys. kv_disk_bytes would not do: it rises and falls with the log.
      - alert: KvgroupDiskNearlyFull
        expr: kv_memory_bytes / (kv_disk_capacity_bytes / 3) > 0.85
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses up to {{ $value | humanizePercentage }} of its share of the disk."
          description: Delete keys, truncate logs, free some space, or enlarge the volume.

      - alert: KvgroupHousekeepingFails
        expr: increase(kv_housekeeping_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not write a snapshot or a log segment."
          description: Its log names the cause, after "housekeeping failed".

      - alert: KvgroupOverloaded
        expr: rate(kv_shed_writes_total[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps refusing writes as overload."
          description: The disk is slow, or the load is more than one node takes.

      - alert: KvgroupSlowSyncs
        expr: histogram_quantile(0.99, rate(kv_sync_seconds_bucket[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One sync in a hundred takes over half a second on {{ $labels.instance }}.
          description: Every write waits for one. Look for a failing, throttled or shared disk.

      - alert: KvgroupCertificateExpires
        expr: kv_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The certificate of {{ $labels.instance }} has less than a week left.
          description: Renew it and send SIGHUP. If a reload was refused, the log says why.

      # Only a server with --archive has the metrics of the rest.
      - alert: KvgroupArchiveBehind
        expr: kv_archive_lag_seconds > 300
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The archive of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind.
          description: Losing the disk now would lose those writes. kvctl status names any cause.

      - alert: KvgroupArchiveFails
        expr: avg_over_time(kv_archive_error[10m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Work on the archive of {{ $labels.instance }} keeps failing.
          description: With an admin token, kvctl status names the cause.

      - alert: KvgroupFenced
        expr: kv_archive_fenced == 1
        labels:
          severity: critical
        annotations:
          summary: Another server has taken over the archive of {{ $labels.instance }}.
          description: Stop this server, and send its clients to the other.

      # Scrape each server of a group on its --probe-listen port, which a standby has open too.
      - alert: KvgroupNoOwner
        expr: max by (job) (kv_archive_owner) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No server of {{ $labels.job }} owns the archive, so none answers.
          description: The bucket may be out of reach. /healthz on each server names the cause.

      - alert: KvgroupNoStandby
        expr: kv_standbys == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No standby is ready to take over from {{ $labels.instance }}.
          description: kvctl status shows the standbys and their problems.

      - alert: KvgroupStandbyBehind
        expr: kv_standby_lag_seconds > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} reports a standby that is {{ $value | humanizeDuration }} behind."
          description: A failover would take that much longer. Look at the standby's disk and network.

# Alert rules for hostd. They expect the scrape job to be called hostd.
groups:
  - name: hostd
    rules:
      - alert: HostdDown
        expr: up{job="hostd"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: hostd does not answer. Run `hostd check` and `journalctl -u hostd`.
      - alert: HostdCannotStore
        expr: increase(hostd_store_commit_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: hostd cannot write to its database. Is the disk full?
      - alert: HostdSlowStore
        expr: histogram_quantile(0.9, rate(hostd_store_commit_duration_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Commits take over a second, and every change waits for one.
      - alert: HostdCleanupSkipped
        expr: increase(hostd_cleanup_steps_skipped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A machine may have been left on or dirty. See `hostctl tombstone list -A`.
      - alert: HostdHostsQuarantined
        expr: hostd_hosts{state="quarantined"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some hosts could not be wiped. See `hostctl host list -A`.
      - alert: HostdHostsHalted
        expr: hostd_hosts_halted > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some hosts wait for a person. See `hostctl host explain`.
      - alert: HostdHostsUnhealthy
        expr: hostd_hosts_unhealthy > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some hosts have critical health or have failed a burn-in. See `hostctl host list -A`.
      - alert: HostdBMCErrors
        expr: >
          sum without (code) (rate(hostd_bmc_errors_total[15m]))
          / rate(hostd_bmc_call_duration_seconds_count[15m]) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the {{ $labels.driver }} driver's calls fail.
      - alert: HostdCertificateEnding
        expr: hostd_api_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The API's certificate ends within two weeks. Renew it and reload hostd.

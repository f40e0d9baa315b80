# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    # All is well for an hour, and then nothing is.
    input_series:
      - {series: 'up{job="hostd"}', values: 1+0x60 0+0x60}
      - {series: hostd_store_commit_errors_total, values: 0+0x60 1+1x60}
      - {series: 'hostd_store_commit_duration_seconds_bucket{le="0.5"}', values: 0+1x60 60+0x60}
      - {series: 'hostd_store_commit_duration_seconds_bucket{le="2.5"}', values: 0+1x121}
      - {series: 'hostd_store_commit_duration_seconds_bucket{le="+Inf"}', values: 0+1x121}
      - {series: 'hostd_cleanup_steps_skipped_total{kind="Host"}', values: 0+0x90 1+0x30}
      - {series: 'hostd_hosts{state="quarantined"}', values: 0+0x60 1+0x60}
      - {series: hostd_hosts_halted, values: 0+0x60 1+0x60}
      - {series: hostd_hosts_unhealthy, values: 0+0x60 1+0x60}
      - {series: 'hostd_bmc_errors_total{driver="ipmi",code="BMCUnreachable"}', values: 0+1x60 65+5x60}
      - {series: 'hostd_bmc_call_duration_seconds_count{driver="ipmi"}', values: 0+10x121}
      - {series: hostd_api_certificate_expiry_timestamp_seconds, values: 1215000+0x121}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 55m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 115m
        exp_samples: [{labels: '{}', value: 9}]

# Cases for `promtool test rules`. The rules are those in docs/operating.md.
rule_files: [rules.yml]
tests:
  - name: nothing fires for a sound receiver that sees some forgeries
    interval: 1m
    input_series:
      - { series: 'hookward_last_delivery_timestamp_seconds{provider="p"}', values: 0+60x480 }
      - { series: 'hookward_deliveries_total{provider="p",outcome="stored"}', values: 0+5x480 }
      - { series: 'hookward_deliveries_total{provider="p",outcome="bad_signature"}', values: 0+1x480 }
      - { series: 'hookward_deliveries_total{provider="p",outcome="store_failed"}', values: 0+0x480 }
      - { series: 'hookward_inbox_deliveries{endpoint="e",state="dead"}', values: 0+0x480 }
      - { series: 'hookward_inbox_oldest_pending_seconds{endpoint="e"}', values: 2+0x480 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 7h, exp_samples: [] }
  - name: neither a restart nor a new receiver counts as silence
    interval: 1m
    input_series:
      - { series: 'hookward_last_delivery_timestamp_seconds{provider="restarted"}', values: 0+60x360 0+0x120 }
      - { series: 'hookward_last_delivery_timestamp_seconds{provider="new"}', values: _x360 0+0x120 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 7h, exp_samples: [] }
  - name: each fires for its fault
    interval: 1m
    input_series:
      - { series: 'hookward_last_delivery_timestamp_seconds{provider="p"}', values: 60+0x480 }
      - { series: 'hookward_deliveries_total{provider="p",outcome="stored"}', values: 0+0x480 }
      - { series: 'hookward_deliveries_total{provider="p",outcome="bad_signature"}', values: 0+1x480 }
      - { series: 'hookward_deliveries_total{provider="q",outcome="store_failed"}', values: 0+1x480 }
      - { series: 'hookward_inbox_deliveries{endpoint="e",state="dead"}', values: 1+0x480 }
      - { series: 'hookward_inbox_deliveries{endpoint="left",state="dead"}', values: 0+0x60 }
      - { series: 'hookward_inbox_oldest_pending_seconds{endpoint="e"}', values: 0+60x480 }
    promql_expr_test:
      - expr: count by (alertname, provider, endpoint) (ALERTS{alertstate="firing"})
        eval_time: 7h
        exp_samples:
          - { labels: '{alertname="WebhookProviderSilent",provider="p"}', value: 1 }
          - { labels: '{alertname="WebhookSignaturesFailing",provider="p"}', value: 1 }
          - { labels: '{alertname="WebhooksTurnedAway",provider="q"}', value: 1 }
          - { labels: '{alertname="WebhookDeadLetters",endpoint="e"}', value: 1 }
          - { labels: '{alertname="WebhookBacklog",endpoint="e"}', value: 1 }
          - { labels: '{alertname="WebhookWorkerMissing",endpoint="left"}', value: 1 }

# Values for prometheus-adapter's Helm chart, which give the autoscaler each pod's queue depth.
rules:
  custom:
    - seriesQuery: embgam_fallback_queue_texts{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      metricsQuery: max by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))

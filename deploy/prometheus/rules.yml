# docs/metrics.md says what each alert means and what to do.
# `namespace` keeps deployments apart in Kubernetes; elsewhere it is absent, which does no harm.
groups:
  - name: emb-gam-recording
    rules:
      # Under Compose, a container that dies leaves the DNS, and so has no `up` to be 0.
      - record: job:embgam_containers:count
        expr: count by (job) (up{job=~"emb-gam-router|emb-gam-fallback"})

      - record: classifier_route:embgam_texts:rate5m
        expr: sum by (namespace, classifier, route) (rate(embgam_texts_total[5m]))

      - record: classifier_route:embgam_texts:ratio_rate5m
        expr: |
          classifier_route:embgam_texts:rate5m
          / ignoring (route) group_left ()
          (sum without (route) (classifier_route:embgam_texts:rate5m) > 0)

      - record: classifier:embgam_failed_requests:ratio_rate5m
        expr: |
          sum by (namespace, classifier) (rate(embgam_requests_total{outcome=~"overloaded|unavailable|timed_out|failed"}[5m]))
          / (sum by (namespace, classifier) (rate(embgam_requests_total[5m])) > 0)

      - record: classifier_route:embgam_request_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (namespace, classifier, route, le) (rate(embgam_request_seconds_bucket[5m])))

      - record: classifier:embgam_disagreements:ratio_rate1h
        expr: |
          sum by (namespace, classifier) (rate(embgam_disagreements_total[1h]))
          / (sum by (namespace, classifier) (rate(embgam_texts_total[1h])) > 0)

      # Each disagreeing audit stands for many answers, so few of them make a rough estimate.
      - record: classifier:embgam_disagreements:standard_error1h
        expr: |
          classifier:embgam_disagreements:ratio_rate1h
          / sqrt(sum by (namespace, classifier) (increase(embgam_audits_total{outcome="disagreed"}[1h])) > 0)

      # The router's max_disagreement, or else its certificate's.
      - record: classifier:embgam_disagreement_budget:max
        expr: |
          max by (namespace, classifier) (embgam_max_disagreement)
          or max by (namespace, classifier) (embgam_certified_disagreement)
          or 0.02 * group by (namespace, classifier) (embgam_threshold)

      - record: classifier:embgam_unknown_words:ratio_rate1h
        expr: |
          sum by (namespace, classifier) (rate(embgam_unknown_words_total[1h]))
          / (sum by (namespace, classifier) (rate(embgam_words_total[1h])) > 0)

  - name: emb-gam-service
    rules:
      - alert: EmbGamNoRouter
        expr: absent(embgam_threshold)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus has no metrics from any router.

      - alert: EmbGamTargetDown
        expr: |
          up == 0 and on (job, instance)
          (last_over_time(embgam_threshold[1d]) or last_over_time(embgam_fallback_queue_texts[1d]))
          or max_over_time(job:embgam_containers:count[1h])
          unless job:embgam_containers:count >= max_over_time(job:embgam_containers:count[1h])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ or $labels.instance (print "A container of " $labels.job) }} does not answer scrapes.'

      - alert: EmbGamNoFallback
        expr: min by (namespace, classifier) (embgam_fallback_replicas{state="healthy"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A router has no healthy replica for {{ $labels.classifier }}.

      - alert: EmbGamReplicaEjected
        expr: max by (namespace, classifier, state) (embgam_fallback_replicas{state=~"down|hung|wrong_labels|wrong_model|wrong_protocol"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A replica of {{ $labels.classifier }} is in the state {{ $labels.state }}.

      - alert: EmbGamRequestsFailing
        expr: classifier:embgam_failed_requests:ratio_rate5m > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.classifier }} fail."

      - alert: EmbGamDegradedAnswers
        expr: classifier_route:embgam_texts:ratio_rate5m{route="degraded"} > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.classifier }} are unsure guesses."

      - alert: EmbGamFallbackQueueLong
        expr: avg by (namespace) (avg_over_time(embgam_fallback_queue_texts[5m])) > 2048 # half of the default limit
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | printf \"%.0f\" }} texts wait at each replica."

      - alert: EmbGamReloadFailed
        expr: embgam_reload_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs on older settings than its files hold."

      - alert: EmbGamVersionsDiffer
        expr: count by (namespace, classifier) (group by (namespace, classifier, version) (embgam_info)) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The routers serve {{ $value }} versions of {{ $labels.classifier }}.

  - name: emb-gam-quality
    rules:
      - alert: EmbGamUncertified
        expr: min by (namespace, classifier) (embgam_certified unless embgam_promise_broken == 1) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No certificate covers the cascade that a router serves for {{ $labels.classifier }}.

      - alert: EmbGamPromiseBroken
        expr: max by (namespace, classifier) (embgam_promise_broken) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A router has tightened {{ $labels.classifier }} to hold its promise.

      - alert: EmbGamDisagreementOverBudget
        expr: |
          classifier:embgam_disagreements:ratio_rate1h
          > classifier:embgam_disagreement_budget:max + 2 * classifier:embgam_disagreements:standard_error1h
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The teacher would change {{ $value | humanizePercentage }} of the answers of {{ $labels.classifier }}.

      - alert: EmbGamUnknownWordsRising
        expr: |
          classifier:embgam_unknown_words:ratio_rate1h
          > 0.02 + 1.5 * avg_over_time(classifier:embgam_unknown_words:ratio_rate1h[1d] offset 1h)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The dictionary of {{ $labels.classifier }} lacks {{ $value | humanizePercentage }} of the words.

      # Shedding some is normal, and leaves the estimates right.
      - alert: EmbGamAuditsStalled
        expr: |
          sum by (namespace, classifier) (rate(embgam_audits_total{outcome="shed"}[15m])) > 0
          unless sum by (namespace, classifier) (rate(embgam_audits_total{outcome!="shed"}[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No answer of {{ $labels.classifier }} is being audited, so its agreement is unknown.

# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [emb-gam-recording, emb-gam-service, emb-gam-quality]

tests:
  - name: two healthy routers, one of which restarts, raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="r",instance="a"}', values: 1x180 }
      - { series: 'up{job="other",instance="x"}', values: 0x180 }
      - { series: 'embgam_threshold{job="r",instance="a",classifier="c"}', values: 0.9x180 }
      - { series: 'embgam_reload_ok{instance="a"}', values: 1x175 0 0 1 1 1 }
      - { series: 'embgam_info{instance="a",classifier="c",version="1"}', values: 1x180 }
      - { series: 'embgam_info{instance="b",classifier="c",version="1"}', values: 1x180 }
      - { series: 'embgam_fallback_replicas{classifier="c",state="healthy"}', values: 2x180 }
      - { series: 'embgam_fallback_replicas{classifier="c",state="down"}', values: 0x180 }
      - { series: 'embgam_fallback_queue_texts{instance="f"}', values: 100x180 }
      - { series: 'embgam_texts_total{instance="a",classifier="c",route="dictionary"}', values: 0+1200x180 }
      - { series: 'embgam_texts_total{instance="b",classifier="c",route="dictionary"}', values: 0+600x150 600+600x29 }
      - { series: 'embgam_texts_total{instance="a",classifier="c",route="fallback"}', values: 0+600x180 }
      - { series: 'embgam_texts_total{instance="a",classifier="c",route="degraded"}', values: 0x180 }
      - { series: 'embgam_requests_total{classifier="c",outcome="ok"}', values: 0+60x180 }
      - { series: 'embgam_requests_total{classifier="c",outcome="invalid"}', values: 0+60x180 }
      - { series: 'embgam_requests_total{classifier="c",outcome="failed"}', values: 0x180 }
      - { series: 'embgam_request_seconds_bucket{classifier="c",route="fallback",le="1"}', values: 0+60x180 }
      - { series: 'embgam_request_seconds_bucket{classifier="c",route="fallback",le="+Inf"}', values: 0+60x180 }
      - { series: 'embgam_disagreements_total{classifier="c"}', values: 0+24x180 }
      - { series: 'embgam_audits_total{classifier="c",outcome="disagreed"}', values: 0+1x180 }
      - { series: 'embgam_audits_total{classifier="c",outcome="shed"}', values: 0+500x180 }
      - { series: 'embgam_words_total{classifier="c"}', values: 0+1000x180 }
      - { series: 'embgam_unknown_words_total{classifier="c"}', values: 0+300x180 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 3h, exp_samples: [] }
      - expr: round(100 * classifier_route:embgam_texts:ratio_rate5m)
        eval_time: 153m
        exp_samples:
          - { labels: '{classifier="c",route="dictionary"}', value: 75 }
          - { labels: '{classifier="c",route="fallback"}', value: 25 }
          - { labels: '{classifier="c",route="degraded"}', value: 0 }
      - expr: round(1000 * classifier:embgam_disagreements:ratio_rate1h)
        eval_time: 3h
        exp_samples: [{ labels: '{classifier="c"}', value: 10 }]
      - expr: round(100 * classifier_route:embgam_request_seconds:p99_5m)
        eval_time: 3h
        exp_samples: [{ labels: '{classifier="c",route="fallback"}', value: 99 }]

  - name: the only router dies
    interval: 1m
    input_series:
      - { series: 'up{job="r",instance="a"}', values: 1x9 0x20 }
      - { series: 'embgam_threshold{job="r",instance="a",classifier="c"}', values: 0.9x9 stale }
    alert_rule_test:
      - { alertname: EmbGamNoRouter, eval_time: 14m, exp_alerts: [] }
      - alertname: EmbGamNoRouter
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Prometheus has no metrics from any router. }
      - alertname: EmbGamTargetDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: r, instance: a }
            exp_annotations: { summary: a does not answer scrapes. }

  - name: a Compose container vanishes, and another is replaced
    interval: 1m
    input_series:
      - { series: 'up{job="emb-gam-fallback",instance="a"}', values: 1x9 stale }
      - { series: 'up{job="emb-gam-router",instance="b"}', values: 1x9 stale }
      - { series: 'up{job="emb-gam-router",instance="c"}', values: _x10 1x20 }
    alert_rule_test:
      - { alertname: EmbGamTargetDown, eval_time: 14m, exp_alerts: [] }
      - alertname: EmbGamTargetDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: emb-gam-fallback }
            exp_annotations: { summary: A container of emb-gam-fallback does not answer scrapes. }

  - name: one of two routers loses the fallback
    interval: 1m
    input_series:
      - { series: 'embgam_fallback_replicas{instance="a",classifier="c",state="healthy"}', values: 0x20 }
      - { series: 'embgam_fallback_replicas{instance="a",classifier="c",state="hung"}', values: 1x20 }
      - { series: 'embgam_fallback_replicas{instance="b",classifier="c",state="healthy"}', values: 1x20 }
      - { series: 'embgam_texts_total{classifier="c",route="dictionary"}', values: 0+80x20 }
      - { series: 'embgam_texts_total{classifier="c",route="degraded"}', values: 0+20x20 }
      - { series: 'embgam_requests_total{classifier="c",outcome="ok"}', values: 0+90x20 }
      - { series: 'embgam_requests_total{classifier="c",outcome="unavailable"}', values: 0+10x20 }
    alert_rule_test:
      - alertname: EmbGamNoFallback
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, classifier: c }
            exp_annotations: { summary: A router has no healthy replica for c. }
      - alertname: EmbGamReplicaEjected
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: c, state: hung }
            exp_annotations: { summary: A replica of c is in the state hung. }
      - alertname: EmbGamDegradedAnswers
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: c, route: degraded }
            exp_annotations: { summary: 20% of the answers of c are unsure guesses. }
      - alertname: EmbGamRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, classifier: c }
            exp_annotations: { summary: 10% of the requests to c fail. }

  - name: the fallback is saturated in one namespace
    interval: 1m
    input_series:
      - { series: 'embgam_fallback_queue_texts{namespace="busy"}', values: 3000x40 }
      - { series: 'embgam_fallback_queue_texts{namespace="idle"}', values: 0x40 }
      - { series: 'embgam_audits_total{namespace="busy",classifier="c",outcome="shed"}', values: 0+30x40 }
      - { series: 'embgam_audits_total{namespace="busy",classifier="c",outcome="agreed"}', values: 10x40 }
    alert_rule_test:
      - alertname: EmbGamFallbackQueueLong
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: busy }
            exp_annotations: { summary: 3000 texts wait at each replica. }
      - alertname: EmbGamAuditsStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: busy, classifier: c }
            exp_annotations: { summary: "No answer of c is being audited, so its agreement is unknown." }

  - name: one router rejects a new file
    interval: 1m
    input_series:
      - { series: 'embgam_reload_ok{instance="a"}', values: 0x20 }
      - { series: 'embgam_info{instance="a",classifier="c",version="1"}', values: 1x20 }
      - { series: 'embgam_info{instance="b",classifier="c",version="2"}', values: 1x20 }
    alert_rule_test:
      - alertname: EmbGamReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a runs on older settings than its files hold. }
      - alertname: EmbGamVersionsDiffer
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: c }
            exp_annotations: { summary: The routers serve 2 versions of c. }

  - name: 4% disagreement alerts unless the budget allows it or the audits are too few to tell
    interval: 1m
    input_series:
      - { series: 'embgam_threshold{classifier="fixed"}', values: 0.9x90 }
      - { series: 'embgam_texts_total{classifier="fixed"}', values: 0+1000x90 }
      - { series: 'embgam_disagreements_total{classifier="fixed"}', values: 0+40x90 }
      - { series: 'embgam_audits_total{classifier="fixed",outcome="disagreed"}', values: 0+1x90 }
      - { series: 'embgam_threshold{classifier="lax"}', values: 0.9x90 }
      - { series: 'embgam_max_disagreement{classifier="lax"}', values: 0.05x90 }
      - { series: 'embgam_texts_total{classifier="lax"}', values: 0+1000x90 }
      - { series: 'embgam_disagreements_total{classifier="lax"}', values: 0+40x90 }
      - { series: 'embgam_audits_total{classifier="lax",outcome="disagreed"}', values: 0+1x90 }
      - { series: 'embgam_threshold{classifier="quiet"}', values: 0.9x90 }
      - { series: 'embgam_texts_total{classifier="quiet"}', values: 0+100x90 }
      - { series: 'embgam_disagreements_total{classifier="quiet"}', values: 0+4x90 }
      - { series: 'embgam_audits_total{classifier="quiet",outcome="disagreed"}', values: 0+0.1x90 }
    alert_rule_test:
      - alertname: EmbGamDisagreementOverBudget
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: fixed }
            exp_annotations: { summary: The teacher would change 4% of the answers of fixed. }

  - name: traffic turns to another subject
    interval: 1m
    input_series:
      - { series: 'embgam_words_total{classifier="c"}', values: 0+1000x300 }
      - { series: 'embgam_unknown_words_total{classifier="c"}', values: 0+50x180 9300+300x119 }
    alert_rule_test:
      - { alertname: EmbGamUnknownWordsRising, eval_time: 3h, exp_alerts: [] }
      - alertname: EmbGamUnknownWordsRising
        eval_time: 250m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: c }
            exp_annotations: { summary: The dictionary of c lacks 30% of the words. }

  - name: one router loses its certificate, and another breaks a strict one
    interval: 1m
    input_series:
      - { series: 'embgam_certified{instance="a",classifier="c"}', values: 1x90 }
      - { series: 'embgam_certified{instance="b",classifier="c"}', values: 1x9 0x80 }
      - { series: 'embgam_certified{classifier="drifted"}', values: 1x9 0x80 }
      - { series: 'embgam_promise_broken{classifier="drifted"}', values: 0x9 1x80 }
      - { series: 'embgam_threshold{classifier="strict"}', values: 0.9x90 }
      - { series: 'embgam_certified_disagreement{classifier="strict"}', values: 0.005x90 }
      - { series: 'embgam_texts_total{classifier="strict"}', values: 0+1000x90 }
      - { series: 'embgam_disagreements_total{classifier="strict"}', values: 0+15x90 }
      - { series: 'embgam_audits_total{classifier="strict",outcome="disagreed"}', values: 0+1x90 }
    alert_rule_test:
      - alertname: EmbGamPromiseBroken
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: drifted }
            exp_annotations: { summary: A router has tightened drifted to hold its promise. }
      - { alertname: EmbGamUncertified, eval_time: 14m, exp_alerts: [] }
      - alertname: EmbGamUncertified
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: c }
            exp_annotations: { summary: No certificate covers the cascade that a router serves for c. }
      - alertname: EmbGamDisagreementOverBudget
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, classifier: strict }
            exp_annotations: { summary: The teacher would change 1.5% of the answers of strict. }

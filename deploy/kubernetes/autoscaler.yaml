apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: emb-gam-fallback
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: emb-gam-fallback }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # Served by prometheus-adapter; see prometheus-adapter.values.yaml.
    - type: Pods
      pods:
        metric: { name: embgam_fallback_queue_texts }
        target: { type: AverageValue, averageValue: "200" }
    # Replicas that only just keep up have empty queues too, and must not be taken away.
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 80 }
  behavior:
    scaleUp: # a full queue is 20 times the target, and new pods take a while to empty it
      policies: [{ type: Percent, value: 100, periodSeconds: 60 }]
    scaleDown:
      policies: [{ type: Pods, value: 1, periodSeconds: 60 }]

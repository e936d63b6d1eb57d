apiVersion: apps/v1
kind: Deployment
metadata:
  name: emb-gam-router
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: emb-gam-router }
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: emb-gam-router }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: emb-gam-router }
      containers:
        - name: router
          image: emb-gam
          command: [emb-gam, serve, --config=/etc/emb-gam/router.yaml, --log-format=json]
          envFrom:
            - secretRef: { name: emb-gam-hub, optional: true } # HF_TOKEN, for a private encoder
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 9090 }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi } # building an encoder's graph takes the most
          startupProbe: # ten minutes to download a student's encoder
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # the Service must drop this pod before it stops listening
              exec: { command: [sleep, "5"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/emb-gam } # a subPath would never be updated
            - { name: cache, mountPath: /cache } # for a student with an encoder
      volumes:
        - { name: cache, emptyDir: {} }
        - name: config
          configMap: { name: emb-gam-router }
---
apiVersion: v1
kind: Service
metadata:
  name: emb-gam-router
spec:
  selector: { app.kubernetes.io/name: emb-gam-router }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 9090, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: emb-gam-router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: emb-gam-router }

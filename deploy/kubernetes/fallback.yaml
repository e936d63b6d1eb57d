apiVersion: apps/v1
kind: Deployment
metadata:
  name: emb-gam-fallback
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: emb-gam-fallback }
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: emb-gam-fallback }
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
            matchLabels: { app.kubernetes.io/name: emb-gam-fallback }
      containers:
        - name: fallback
          image: emb-gam
          command:
            - bert-fallback
            - serve
            - --model=$(MODEL)
            - --listen=0.0.0.0:50052
            - --http=0.0.0.0:9090
            - --log-format=json
          envFrom:
            - configMapRef: { name: emb-gam-fallback }
            - secretRef: { name: emb-gam-hub, optional: true } # HF_TOKEN, for a private model
          ports:
            - { name: grpc, containerPort: 50052 }
            - { name: http, containerPort: 9090 }
          resources: # it runs a thread for each whole CPU of the limit
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          startupProbe: # ten minutes to download the model and warm it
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
            preStop: # the routers go on calling until DNS drops this pod
              exec: { command: [sleep, "10"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /cache }
      volumes:
        - { name: cache, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: emb-gam-fallback
spec:
  clusterIP: None # each router balances its own calls over the pods
  selector: { app.kubernetes.io/name: emb-gam-fallback }
  ports:
    - { name: grpc, port: 50052, targetPort: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: emb-gam-fallback
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: emb-gam-fallback }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: emb-gam-fallback
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: emb-gam-fallback }
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: emb-gam-router }
    - ports: [{ port: http }] # metrics and health only

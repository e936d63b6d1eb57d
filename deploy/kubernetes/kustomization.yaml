apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [router.yaml, fallback.yaml, autoscaler.yaml]

labels:
  - pairs: { app.kubernetes.io/part-of: emb-gam }
    includeTemplates: true

images:
  - { name: emb-gam, newName: emb-gam-with-dictionary, newTag: "1" }

configMapGenerator:
  # Without a hash in its name, a new threshold reaches the running routers and restarts nothing.
  - name: emb-gam-router
    files: [config/router.yaml]
    options: { disableNameSuffixHash: true }
  # With one, a new model rolls the replicas.
  - name: emb-gam-fallback
    literals: # the commit after @ pins the revision, so that every pod has the certified weights
      - MODEL=distilbert/distilbert-base-uncased-finetuned-sst-2-english@714eb0fa89d2f80546fda750413ed43d93601a13

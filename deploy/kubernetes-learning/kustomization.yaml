# Routers that start from nothing, share a volume, and elect one of themselves to learn.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../kubernetes, volume.yaml]

images:
  - { name: emb-gam-with-dictionary, newName: emb-gam, newTag: "1" }

configMapGenerator:
  - { name: emb-gam-router, behavior: replace, files: [router.yaml] }

patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: emb-gam-router }
      spec:
        template:
          spec:
            securityContext: { fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
            containers:
              - name: router
                command:
                  - sh
                  - -c
                  - |
                    cp -n /etc/emb-gam/router.yaml /site/
                    exec emb-gam serve --config=/site/router.yaml --log-format=json
                resources:
                  requests: { cpu: "1", memory: 1Gi }
                  limits: { memory: 3Gi } # the learner holds an embedder and its lessons
                volumeMounts:
                  - { name: site, mountPath: /site }
            volumes:
              - name: site
                persistentVolumeClaim: { claimName: emb-gam-site }

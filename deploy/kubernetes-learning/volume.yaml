apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: emb-gam-site
spec:
  accessModes: [ReadWriteMany] # its file system must honour flock, as NFS 4 and CephFS do
  resources:
    requests: { storage: 2Gi }

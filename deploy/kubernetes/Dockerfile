# The image with your dictionary in it, since a ConfigMap holds only 1 MiB.
FROM emb-gam
COPY --chown=10001:10001 dictionary.egam /var/lib/emb-gam/

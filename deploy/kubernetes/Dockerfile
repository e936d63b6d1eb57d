# The image with your tiers and their certificates in it, since a ConfigMap holds only 1 MiB.
FROM emb-gam
COPY --chown=10001:10001 *.egam* *.student /var/lib/emb-gam/

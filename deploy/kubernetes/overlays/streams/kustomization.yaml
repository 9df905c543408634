# Shards that keep streams, each on a volume of its own. Senders choose the shard: see remote-write.yml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evenstep-streams
resources:
  - ../../base
components:
  - ../../components/monitoring
images:
  - {name: evenstep, newTag: cpu}
configMapGenerator:
  - name: evenstep
    behavior: replace
    files: [evenstep.toml]
patches:
  - path: stateful-set.yaml
    target: {kind: Deployment}
    options: {allowKindChange: true}
  - path: service.yaml

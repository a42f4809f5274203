apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flumen
resources: [namespace.yaml, collector.yaml, aggregator.yaml]

# Name the registry to which you pushed the images.
images:
  - {name: flumen, newName: registry.example.com/flumen, newTag: 0.1.0}
  - {name: flumen-slim, newName: registry.example.com/flumen-slim, newTag: 0.1.0}

configMapGenerator:
  - {name: collector, files: [flume.conf=collector.conf]}
  # Add core-site.xml and hdfs-site.xml here, if the cluster needs them.
  - {name: aggregator, files: [flume.conf=aggregator.conf]}
# The names stay, so that an edit is reloaded by the running pods and replaces none.
generatorOptions: {disableNameSuffixHash: true}

# Make the two secrets that docs/deploy.md names, and then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - connector.yaml
  - sink.yaml
  - service.yaml

# The ConfigMap's name ends in a hash of the file, so a change to it replaces the pods.
configMapGenerator:
  - name: walpost-pipeline
    files: [pipeline.yaml]

images:
  - name: walpost
    newName: registry.example.com/walpost # where you have pushed it
    newTag: "1"

# Run ./make-secrets once, name your image below, and then: kubectl apply --kustomize .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
images:
  - name: mllkde
    newName: registry.example.com/mllkde
    newTag: "0.1.0"
secretGenerator:
  - name: mllkde
    envs: [.env]
  - name: mllkde-tls
    files: [secrets/dask.pem, secrets/s3.pem]

# An extract and two replicats, each with a standby, on one volume. docs/tasks/containers.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/home.yaml, kubernetes/groups.yaml]
patches:
  - {path: kubernetes/pod.yaml, target: {kind: Deployment}}
images:
  - {name: redotrail, newName: registry.example.com/redotrail, newTag: 0.1.0}
configMapGenerator:
  - name: redotrail-dirprm
    files: [dirprm/extract.prm, dirprm/replicat.prm, dirprm/kafka.props, dirprm/producer.properties]
  - name: redotrail-settings
    literals:
      - SOURCE_URL=postgres://db.example.com/shop?sslmode=verify-full
      - SOURCE_USER=redotrail
      - KAFKA_BOOTSTRAP=kafka.example.com:9092
      - TOPIC_PREFIX=shop

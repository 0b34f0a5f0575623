# What differs between the groups. pod.yaml has the rest.
# A group that has run refuses another SHARE or SHARES. docs/tasks/containers.md says how to change them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: redotrail-extract}
spec:
  selector: {matchLabels: {redotrail/group: extract}}
  template:
    metadata: {labels: {redotrail/group: extract}}
    spec:
      containers:
        - name: group
          command: [extract, paramfile, dirprm/extract.prm, --standby, --status-page, "0.0.0.0:9809"]
          env: [{name: GROUP, value: shop}]
          volumeMounts: [{name: secrets, mountPath: /run/secrets, readOnly: true}]
      volumes: [{name: secrets, secret: {secretName: redotrail-source, defaultMode: 288}}] # 0440
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redotrail-share1}
spec:
  selector: {matchLabels: {redotrail/group: share1}}
  template:
    metadata: {labels: {redotrail/group: share1}}
    spec:
      containers:
        - name: group
          command: [replicat, paramfile, dirprm/replicat.prm, --standby, --status-page, "0.0.0.0:9809"]
          env: [{name: GROUP, value: share1}, {name: SHARE, value: "1"}, {name: SHARES, value: "2"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redotrail-share2}
spec:
  selector: {matchLabels: {redotrail/group: share2}}
  template:
    metadata: {labels: {redotrail/group: share2}}
    spec:
      containers:
        - name: group
          command: [replicat, paramfile, dirprm/replicat.prm, --standby, --status-page, "0.0.0.0:9809"]
          env: [{name: GROUP, value: share2}, {name: SHARE, value: "2"}, {name: SHARES, value: "2"}]

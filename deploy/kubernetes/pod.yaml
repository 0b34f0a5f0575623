# What each group's Deployment has.
apiVersion: apps/v1
kind: Deployment
metadata: {name: each}
spec:
  # One runs the group, and the other stands by.
  replicas: 2
  # A pod that dies on its parameters must not replace one that works.
  minReadySeconds: 30
  template:
    metadata:
      labels: {app.kubernetes.io/name: redotrail}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9809"}
    spec:
      # Process 1 could not end itself when it is frozen.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: redotrail}}
          matchLabelKeys: [redotrail/group]
      containers:
        - name: group
          image: redotrail
          envFrom: [{configMapRef: {name: redotrail-settings}}]
          ports: [{name: status, containerPort: 9809}]
          # /health also fails for another stage's fault, which no restart of this one mends.
          livenessProbe: {httpGet: {path: /live, port: status}, periodSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /live, port: status}, periodSeconds: 5}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/redotrail}
            - {name: dirprm, mountPath: /var/lib/redotrail/dirprm, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: redotrail-home}}
        - {name: dirprm, configMap: {name: redotrail-dirprm}}
        - {name: tmp, emptyDir: {}}

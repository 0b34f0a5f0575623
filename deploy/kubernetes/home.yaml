# The volume must honour file locks across nodes, as NFS 4 and CephFS do: they keep a group from running twice.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: redotrail-home}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: redotrail-purge}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: purge
              image: redotrail
              command: [trail, purge, dirdat/pg, --keep-for, 72h]
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: home, mountPath: /var/lib/redotrail}]
          volumes: [{name: home, persistentVolumeClaim: {claimName: redotrail-home}}]

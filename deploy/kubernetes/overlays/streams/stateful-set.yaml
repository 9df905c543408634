# A patch that makes a StatefulSet of the base's Deployment, and keeps its pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: evenstep
spec:
  # The same as `modulus` in remote-write.yml. A series that moves to another shard starts again with no history.
  replicas: 2
  serviceName: evenstep
  podManagementPolicy: Parallel
  strategy: null
  template:
    spec:
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: evenstep
          volumeMounts:
            - {name: data, mountPath: /var/lib/evenstep}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # A block device. SQLite's locks and its log are not safe on a network file system.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}

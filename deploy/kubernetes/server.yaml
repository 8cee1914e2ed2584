# The server that owns the database and tunes. docs/deploy.md says which secrets it needs.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warptune
spec:
  serviceName: warptune
  replicas: 1
  selector:
    matchLabels: {app: warptune}
  template:
    metadata:
      labels: {app: warptune}
    spec:
      automountServiceAccountToken: false
      # Or the Service below would add variables whose names start as warptune's own do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: server
          image: warptune
          args:
            - serve
            - --db=/data/results.db
            - --listen=0.0.0.0:7471
            - --http=0.0.0.0:7472
            - --http-host=warptune
            - --tokens=/secrets/tokens
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7471}
            - {name: https, containerPort: 7472}
          resources:
            requests: {cpu: 8, memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
          # Kubernetes' gRPC probe does not speak TLS. /healthz fails while the server drains.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: cache, mountPath: /cache}
            - {name: secrets, mountPath: /secrets, readOnly: true}
        # This container and the volume `snapshots` are only for replicas.yaml.
        - name: snapshots
          image: warptune
          command: [sh, -c]
          args:
            - trap exit TERM; while true; do warptune db backup /snapshots/results.db --db=/data/results.db; sleep 60 & wait; done
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: snapshots, mountPath: /snapshots}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: snapshots, persistentVolumeClaim: {claimName: warptune-snapshots}}
        - name: secrets
          projected:
            defaultMode: 0440
            sources: [{secret: {name: warptune-tokens}}, {secret: {name: warptune-tls}}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: warptune-snapshots
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 40Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: warptune
spec:
  selector: {app: warptune}
  ports:
    - {name: grpc, port: 7471}
    - {name: https, port: 7472}

# Lookups, from the snapshots that server.yaml writes. No GPU is needed.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warptune-lookup
spec:
  replicas: 3
  selector:
    matchLabels: {app: warptune-lookup}
  template:
    metadata:
      labels: {app: warptune-lookup}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: replica
          image: warptune
          args:
            - serve
            - --read-only
            - --db=/snapshots/results.db
            - --listen=0.0.0.0:7471
            - --http=0.0.0.0:7472
            - --http-host=warptune-lookup
            - --tokens=/secrets/tokens
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7471}
            - {name: https, containerPort: 7472}
          resources:
            requests: {cpu: 2, memory: 2Gi}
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
            - {name: snapshots, mountPath: /snapshots, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: snapshots, persistentVolumeClaim: {claimName: warptune-snapshots}}
        - name: secrets
          projected:
            defaultMode: 0440
            sources: [{secret: {name: warptune-tokens}}, {secret: {name: warptune-tls}}]
---
apiVersion: v1
kind: Service
metadata:
  name: warptune-lookup
spec:
  selector: {app: warptune-lookup}
  ports:
    - {name: grpc, port: 7471}
    - {name: https, port: 7472}

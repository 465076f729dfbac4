# Runs Muster's front ends against a Redis that you already have. postgres.yaml and relay.yaml add a database and
# relays. First set the image and create two secrets:
#
#   kubectl create secret generic muster \
#     --from-literal=MUSTER_REDIS=redis://… --from-literal=MUSTER_ADMIN_TOKEN=…
#   kubectl create secret tls muster-tls --cert=fullchain.pem --key=privkey.pem
#
# Always apply this file, and any change to it, with `kubectl apply --server-side`. Port 8443 is listed for
# both TCP and UDP, and a client-side apply, `kubectl edit` or a strategic merge patch confuses the two
# entries.
#
# Muster picks up a renewed muster-tls secret without a restart. After a change to the ConfigMap, run
# `kubectl rollout restart`.
# Reach the console with `kubectl port-forward service/muster-admin 9180`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster
data:
  muster.toml: |
    [listen]
    admin = "0.0.0.0:9180"
    drain = "20s"

    [tls]
    cert = "/etc/muster-tls/tls.crt"
    key = "/etc/muster-tls/tls.key"

    # One entry for each node that runs relay.yaml:
    # [[relays]]
    # address = "10.0.0.5:18500"
    # public_ip = "198.51.100.5"

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
spec:
  selector:
    matchLabels: {app: muster}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: muster}
    spec:
      automountServiceAccountToken: false
      # With service links on, Kubernetes would add environment variables named MUSTER_… for the Service
      # below, and Muster uses that prefix for its own settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: muster}
      containers:
        - name: muster
          image: muster:0.2.0
          args: [--config, /etc/muster/muster.toml]
          envFrom:
            - secretRef: {name: muster}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: http3, containerPort: 8443, protocol: UDP}
            - {name: ping, containerPort: 18444, protocol: UDP}
            - {name: quake3, containerPort: 27950, protocol: UDP}
            - {name: admin, containerPort: 9180}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          # These resources are sized for a million servers. See docs/scaling.md.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/muster, readOnly: true}
            - {name: tls, mountPath: /etc/muster-tls, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: muster}
        - name: tls
          secret: {secretName: muster-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: muster
spec:
  # A LoadBalancer Service with both TCP and UDP ports needs Kubernetes 1.26 and a provider that supports it.
  # If yours does not, create one Service for TCP and one for UDP, on the same address.
  type: LoadBalancer
  # A server is listed under the source address that Muster sees. `Local` stops the nodes from rewriting that
  # address. The load balancer must preserve it too, and some do so only with an annotation.
  externalTrafficPolicy: Local
  selector: {app: muster}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: https, port: 8443, targetPort: https}
    - {name: http3, port: 8443, targetPort: http3, protocol: UDP}
    - {name: ping, port: 18444, targetPort: ping, protocol: UDP}
    - {name: quake3, port: 27950, targetPort: quake3, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-admin
spec:
  # This Service is headless, so that Prometheus can discover each front end separately.
  clusterIP: None
  selector: {app: muster}
  ports:
    - {name: admin, port: 9180, targetPort: admin}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: muster
spec:
  podSelector:
    matchLabels: {app: muster}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: http}
        - {port: https}
        - {port: http3, protocol: UDP}
        - {port: ping, protocol: UDP}
        - {port: quake3, protocol: UDP}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: muster}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: muster
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: muster}
  minReplicas: 2
  maxReplicas: 10
  # Scale on CPU only. Every front end holds a copy of every server, so adding replicas does not reduce the
  # memory that each one uses.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}

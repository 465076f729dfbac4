# Runs a relay on each node that has the label muster-relay=true. Such a node needs a public IP with UDP ports
# 20000-29999 open, and TCP port 18500 open only to the front ends.
#
# Add MUSTER_RELAY_SECRET to the secret `muster`, and name each node under [[relays]] in muster.yaml.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-relay
spec:
  selector:
    matchLabels: {app: muster-relay}
  template:
    metadata:
      labels: {app: muster-relay}
    spec:
      nodeSelector: {muster-relay: "true"}
      # Each session has a UDP port of its own, and no Service can forward ten thousand of them.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The relay waits up to 60 s for its sessions to end.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: relay
          image: muster:0.2.0
          args: [relay, --log-format, json]
          env:
            - name: MUSTER_RELAY_SECRET
              valueFrom:
                secretKeyRef: {name: muster, key: MUSTER_RELAY_SECRET}
          resources:
            requests: {cpu: 500m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

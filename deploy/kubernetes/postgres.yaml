# Runs one PostgreSQL for history and watched servers. A managed one will do as well. Create its secret, and add
# its URL to the secret `muster`, as MUSTER_DATABASE=postgres://muster:PASSWORD@muster-postgres/muster:
#
#   kubectl create secret generic muster-postgres --from-literal=POSTGRES_PASSWORD=…
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster-postgres
spec:
  serviceName: muster-postgres
  selector:
    matchLabels: {app: muster-postgres}
  template:
    metadata:
      labels: {app: muster-postgres}
    spec:
      automountServiceAccountToken: false
      # 70 is the user `postgres` in this image.
      securityContext: {runAsNonRoot: true, runAsUser: 70, fsGroup: 70}
      containers:
        - name: postgres
          image: postgres:17-alpine
          env:
            - {name: POSTGRES_USER, value: muster}
            # The volume's own root may hold lost+found, and PostgreSQL needs an empty folder.
            - {name: PGDATA, value: /var/lib/postgresql/data/muster}
          envFrom:
            - secretRef: {name: muster-postgres}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --username=muster]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-postgres
spec:
  clusterIP: None
  selector: {app: muster-postgres}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: muster-postgres
spec:
  podSelector:
    matchLabels: {app: muster-postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: muster}

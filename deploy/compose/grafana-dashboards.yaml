apiVersion: 1
providers:
  - name: Muster
    folder: Muster
    options:
      path: /etc/muster-dashboards

network:
  name: example
  cluster:
    nats: ${NATS}
    monitors: ${MONITORS}
    node: ${NODE}
  transports:
    - type: http
      config: {host: "${ADDRESS}", port: "${PORT}"}
  mods:
    - name: workspace.messaging
    - name: task_tracker

network:
  name: tasks
  transports:
    - type: http
      config:
        port: 8700
  mods:
    - name: workspace.messaging
      config:
        default_channels: [general]
    - name: task_tracker

# The network that `modhost run` starts when it is given no file.
network:
  name: modhost
  node_id: modhost-network
  mods:
    - name: workspace.default
    - name: workspace.messaging
    - name: task_tracker

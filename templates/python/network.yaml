# The network that `modhost mod dev` runs. It finds the mod in mods/, where a build leaves it.
network:
  name: greeter
  mods:
    - name: workspace.messaging
    - name: greeter
      config: {greeting: Hello}

network:
  name: assistant
  mods:
    - name: workspace.messaging
    - name: workspace.wiki
    - name: assistant
      config:
        model: {base_url: "${MODEL_URL}", api_key: "${MODEL_KEY}", name: "${MODEL_NAME}"}
      grants:
        hosts: ["${MODEL_URL}", "*"]
        folders:
          library: {path: library, read_only: true}

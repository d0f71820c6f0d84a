# A small server that runs `vaultos serve`. See docs/guides/serve.md.
name: vaultos

services:
  vaultos:
    build:
      context: .
      args:
        UID: ${VAULT_UID:-1000}
        GID: ${VAULT_GID:-1000}
        EXTRAS: ${EXTRAS:-}
    hostname: server # the device's name, which home_device in Settings.md must keep matching
    init: true
    restart: unless-stopped
    stop_grace_period: 40s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - type: bind
        source: ${VAULT:?Set VAULT to the path of your vault}
        target: /vault
        bind:
          create_host_path: false
      - device:/device
    # For an http gateway, which needs host = "0.0.0.0" in the container:
    # ports: ["127.0.0.1:8642:8642"]
    logging:
      driver: local

volumes:
  device:
